// What this browser keeps between visits: the token, drafts, and messages that are not sent yet.

const PREFIX = "tidewell:";
/** What did not fit in the browser's storage, or all of it where that is turned off. @type {Map<string, string>} */
const overflow = new Map();

/** @param {string} key @returns {string | null} */
export function recall(key) {
  try {
    return overflow.get(key) ?? localStorage.getItem(PREFIX + key);
  } catch {
    return null;
  }
}

/** An empty value forgets the key. @param {string} key @param {string} value */
export function remember(key, value) {
  overflow.delete(key);
  try {
    localStorage.removeItem(PREFIX + key);
    if (value) localStorage.setItem(PREFIX + key, value);
  } catch {
    if (value) overflow.set(key, value);
  }
}

/** In order. @param {string} start @returns {string[]} */
export function keysFrom(start) {
  const keys = [...overflow.keys()];
  try {
    keys.push(...Object.keys(localStorage).flatMap((key) => (key.startsWith(PREFIX) ? key.slice(PREFIX.length) : [])));
  } catch {
    // Storage is turned off, so the overflow is all there is.
  }
  return keys.filter((key) => key.startsWith(start)).toSorted();
}

/** @param {string} start */
export function forgetFrom(start) {
  for (const key of keysFrom(start)) remember(key, "");
}

/**
 * Makes a field keep its text through reloads.
 * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field
 * @param {string} key @param {Field} field @returns {Field}
 */
export function drafted(key, field) {
  field.value = recall(`draft:${key}`) ?? field.value;
  field.addEventListener("input", () => remember(`draft:${key}`, field.value));
  return field;
}
