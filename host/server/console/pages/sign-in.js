import { signIn, tokenWasRefused } from "../api.js";
import { h } from "../dom.js";
import { problem } from "../parts/page.js";
import { brand } from "../parts/shell.js";

/** @param {() => void} done */
export function signInPage(done) {
  const input = h("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    signIn(input.value.trim().replace(/^.*#token=/, ""));
    done();
  };
  const form = h(
    "form",
    { class: "card", submit },
    brand(),
    h("h1", {}, "Sign in"),
    h(
      "p",
      { class: "quiet" },
      "Open the link that ",
      h("code", {}, "tidewell serve"),
      " or ",
      h("code", {}, "tidewell token create"),
      " printed, or paste your token.",
    ),
    tokenWasRefused() && problem("The server did not accept that token. Check it, or ask for a new one."),
    h("label", { class: "field" }, h("span", { class: "caption" }, "Token"), input),
    h("button", { class: "primary" }, "Sign in"),
  );
  return h("main", { class: "sign-in" }, form);
}
