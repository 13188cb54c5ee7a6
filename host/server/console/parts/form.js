// Draws a form from a JSON Schema. What has no field of its own is asked for as JSON, and the server checks the whole.

import { h } from "../dom.js";
import { words } from "../format.js";
import { drafted } from "../memory.js";

/** @typedef {{element: HTMLElement, read: () => unknown}} Field `read` gives undefined for one left empty. */

const MAX_DEPTH = 6;
const INPUT_TYPES = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
]);

/**
 * @param {any} schema @param {string} key Names its draft.
 * @param {{name?: string, isRequired?: boolean, depth?: number}} [place] @returns {Field}
 */
export function field(schema, key, { name = "", isRequired = true, depth = 0 } = {}) {
  const title = String(schema.title ?? (words(name) || "Answer"));
  const caption = [
    h("span", { class: "caption" }, title, !isRequired && h("small", {}, " optional")),
    schema.description && h("small", {}, String(schema.description)),
  ];

  if (schema.type === "object" && schema.properties && depth < MAX_DEPTH) {
    const members = Object.entries(schema.properties).map(([member, its]) => {
      const place = {
        name: member,
        isRequired: isRequired && (schema.required ?? []).includes(member),
        depth: depth + 1,
      };
      return { member, ...field(its, `${key}/${member}`, place) };
    });
    const read = () => {
      const given = members.map((it) => [it.member, it.read()]).filter(([, value]) => value !== undefined);
      return given.length > 0 || isRequired ? Object.fromEntries(given) : undefined;
    };
    return {
      element: h(
        "fieldset",
        {},
        depth > 0 && h("legend", {}, caption),
        members.map((it) => it.element),
      ),
      read,
    };
  }
  const several = schema.type === "array" && choices(schema.items ?? {});
  if (several) {
    const boxes = several.map(({ value }) =>
      h("input", { type: "checkbox", checked: Array.isArray(schema.default) && schema.default.includes(value) }),
    );
    const labels = several.map(({ label }, at) => h("label", { class: "tick" }, boxes[at], label));
    const read = () => {
      const ticked = several.filter((_, at) => boxes[at].checked).map(({ value }) => value);
      return ticked.length > 0 || isRequired ? ticked : undefined;
    };
    return { element: h("fieldset", {}, h("legend", {}, caption), labels), read };
  }
  if (schema.type === "boolean") {
    const box = h("input", { type: "checkbox", checked: schema.default === true });
    const read = () => (box.checked || isRequired || schema.default === true ? box.checked : undefined);
    return { element: h("label", { class: "tick" }, box, h("span", {}, caption)), read };
  }
  const { input, parse } = control(schema);
  input.required = isRequired;
  const read = () => {
    try {
      return input.value === "" ? undefined : parse(input.value);
    } catch {
      throw new Error(`${title} must be JSON.`);
    }
  };
  return { element: h("label", { class: "field" }, caption, drafted(key, input)), read };
}

/** @param {any} schema @returns {{value: unknown, label: string}[] | undefined} */
function choices(schema) {
  /** @type {any[] | undefined} */
  const titled = schema.enum?.map((/** @type {unknown} */ value) => ({ const: value })) ?? schema.oneOf ?? schema.anyOf;
  if (!titled?.every((it) => it?.const !== undefined)) return undefined;
  return titled.map((it) => ({
    value: it.const,
    label: it.title ?? (typeof it.const === "string" ? it.const : JSON.stringify(it.const)),
  }));
}

/** @param {any} schema @returns {{input: HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement, parse: (text: string) => unknown}} */
function control(schema) {
  const options = choices(schema);
  if (options) {
    const items = options.map(({ value, label }, at) =>
      h("option", { value: at, selected: value === schema.default }, label),
    );
    return {
      input: h("select", {}, h("option", { value: "" }, "Choose…"), items),
      parse: (at) => options[Number(at)].value,
    };
  }
  if (schema.type === "string") {
    const type = INPUT_TYPES.get(schema.format) ?? "text";
    return { input: h("input", { type, value: schema.default, minlength: schema.minLength }), parse: String };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    return {
      input: h("input", { type: "number", step, min: schema.minimum, max: schema.maximum, value: schema.default }),
      parse: Number,
    };
  }
  const placeholder = `JSON that fits ${JSON.stringify(schema)}`;
  return {
    input: h("textarea", { class: "mono", rows: 3, placeholder }, JSON.stringify(schema.default)),
    parse: JSON.parse,
  };
}
