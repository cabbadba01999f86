// One alert, or one drift finding, in the drawer.

import { get } from "./api.js";
import { buttons, facts, tables, texts } from "./parts.js";

const plain = (kind) => async (id) => {
  const found = await get(`page/details/${kind}`, { id });
  return [found.title, [facts(found), buttons(found), texts(found), tables(found)]];
};

export const alert = plain("alert");
export const drift = plain("drift");
