// Numbers as people read them. The keys of FORMATS are the catalogue's units.

const UNKNOWN = "–";

const numbers = (options) => new Intl.NumberFormat("en-US", options).format;
const threeDigits = numbers({ maximumSignificantDigits: 3 });
const whole = numbers({ maximumFractionDigits: 0 });
const cents = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });

function plain(x) {
  const size = Math.abs(x);
  return size >= 1e6 ? compact(x) : size >= 100 ? whole(x) : threeDigits(x);
}

/** Picks the largest of the [factor, symbol] steps that keeps the number at 1 or more. */
const scaled = (...steps) => (x) => {
  const [factor, symbol] = steps.findLast(([f]) => (Math.abs(x) || 1) >= f) ?? steps[0];
  return `${plain(x / factor)} ${symbol}`;
};

function dollars(x) {
  const size = Math.abs(x);
  const digits = size >= 1 && size < 1000 ? cents(size) : plain(size).replace(/^0\.\d$/, "$&0");
  return `${x < 0 ? "−" : ""}$${digits}`;
}

const moment = new Intl.DateTimeFormat("en-US", {
  timeZone: "UTC", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23",
});

const FORMATS = {
  count: plain,
  number: plain,
  score: (x) => x.toFixed(2),
  share: (x) => `${threeDigits(100 * x)}%`,
  ratio: (x) => `${plain(x)}×`,
  usd: dollars,
  seconds: scaled([1e-3, "ms"], [1, "s"], [60, "min"], [3600, "h"], [86400, "d"]),
  joules: scaled([1e-3, "mJ"], [1, "J"], [1e3, "kJ"], [1e6, "MJ"], [1e9, "GJ"]),
  grams: scaled([1e-3, "mg"], [1, "g"], [1e3, "kg"], [1e6, "t"]),
  g_per_kwh: (x) => `${plain(x)} g/kWh`,
  time: (x) => moment.format(1000 * x),
};

export const isNumeric = (unit) => unit === "written" || (unit in FORMATS && unit !== "time");

export function format(value, unit) {
  if (value === null || value === undefined) return UNKNOWN;
  return typeof value === "number" && unit in FORMATS ? FORMATS[unit](value) : String(value);
}

export const iso = (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19);
