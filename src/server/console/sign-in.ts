import { session } from "./api.js";
import { h } from "./dom.js";
import { labelled, muted } from "./parts.js";

export function signInForm(problem: string | undefined, signedIn: () => void): HTMLFormElement {
  const field = h("input", { type: "password", autocomplete: "off", required: "" });
  const form = h(
    "form",
    { class: "sign-in" },
    h("h1", {}, "Sign in"),
    problem && h("p", { class: "banner bad", role: "alert" }, problem),
    labelled("Token", field),
    h("button", { class: "primary" }, "Sign in"),
    muted("An operator makes one with ", h("code", {}, "invoq tokens create"), "."),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    session.open(field.value);
    signedIn();
  };
  return form;
}
