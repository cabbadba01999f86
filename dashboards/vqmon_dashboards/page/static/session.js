// The Sign out button, which is there only for a browser that logged in with the token.

import { get, post, toLogin } from "./api.js";
import { byId, el } from "./dom.js";

/** `complain` shows why signing out failed, since the login is then still valid. */
export async function offerSignOut(complain) {
  if (!(await get("api/login")).logged_in) return;
  const click = () => post("logout", {}).then(toLogin, (error) => complain(`You are not signed out. ${error.message}`));
  byId("theme").after(el("button.quiet", { id: "sign-out", type: "button", click }, "Sign out"));
}
