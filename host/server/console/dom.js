// Builds elements. A string is only ever a text node or an attribute's value, so no text can become markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * A function is a listener: `{ click: … }`. A name that begins with `--` is a CSS variable.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {(Child | Child[])[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {(Child | Child[])[]} children */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) {
    if (child || child === 0) element.append(typeof child === "number" ? String(child) : child);
  }
}

/** @type {WeakMap<Element, Map<string, Element>>} */
const drawn = new WeakMap();

/**
 * Shows `items` in `list`. One whose key is unchanged keeps its element, and with it the focus and what was typed.
 * @template Item
 * @param {Element} list @param {Item[]} items @param {(item: Item) => Element} draw @param {(item: Item) => string} [key]
 */
export function showEach(list, items, draw, key = JSON.stringify) {
  const before = drawn.get(list);
  const now = new Map(items.map((item) => [key(item), before?.get(key(item)) ?? draw(item)]));
  const [kept, focus] = [new Set(now.values()), document.activeElement];
  const label = focus && list.contains(focus) ? (focus.getAttribute("href") ?? focus.textContent) : undefined;
  for (const child of Array.from(list.children)) if (!kept.has(child)) child.remove();
  let place = list.firstElementChild;
  for (const element of kept) {
    if (element === place) place = place.nextElementSibling;
    else list.insertBefore(element, place);
  }
  drawn.set(list, now);
  // An item that is drawn again must not lose the keyboard's place.
  if (label && !focus?.isConnected) {
    const heirs = [...list.querySelectorAll("a, button")].filter(
      (it) => (it.getAttribute("href") ?? it.textContent) === label,
    );
    if (heirs.length === 1 && heirs[0] instanceof HTMLElement) heirs[0].focus({ preventScroll: true });
  }
}

const ICONS = {
  alert: "M12 4 3 20h18zM12 10v4M12 17v.1",
  check: "m5 13 4 4L19 7",
  chat: "M5 5h14a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1h-8l-4 4v-4H5a1 1 0 0 1-1-1V6a1 1 0 0 1 1-1z",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  cross: "M6 6l12 12M18 6 6 18",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  fork: "M7 4v16M17 4v4q0 4-5 4t-5 4",
  inbox: "M4 13 6 5h12l2 8v6H4zM4 13h5l1 2h4l1-2h5",
  layers: "m12 4 9 5-9 5-9-5zM3 14l9 5 9-5",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  plug: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  plus: "M12 5v14M5 12h14",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l4 4",
  send: "M12 19V5M6 11l6-6 6 6",
  shield: "M12 3 5 6v6c0 4 3 7 7 9 4-2 7-5 7-9V6z",
  stop: "M7 7h10v10H7z",
  theme: "M12 3a9 9 0 1 0 9 9 7 7 0 0 1-9-9z",
  trash: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
};

/** @typedef {keyof typeof ICONS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const [svg, line] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  line.setAttribute("d", ICONS[name]);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.append(line);
  return svg;
}
