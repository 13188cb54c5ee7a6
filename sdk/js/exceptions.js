// `tidewell plugin build` wraps a plugin's exports in this. The bindings would take an uncaught exception for the
// function's own error value, and lose its message.

/**
 * @param {Record<string, (...values: unknown[]) => unknown>} exports
 * @returns {Record<string, (...values: unknown[]) => unknown>}
 */
export function reportingExceptions(exports) {
  const wrapped = Object.keys(exports).map((name) => [
    name,
    (/** @type {unknown[]} */ ...values) => {
      try {
        const result = exports[name](...values);
        return result instanceof Promise ? result.catch(report) : result;
      } catch (thrown) {
        return report(thrown);
      }
    },
  ]);
  return { ...exports, ...Object.fromEntries(wrapped) };
}

/**
 * @param {unknown} thrown
 * @returns {never}
 */
function report(thrown) {
  if (thrown instanceof Error && !("payload" in thrown)) {
    // The lines are those of the bundle, so only the functions' names are of use.
    const names = (thrown.stack ?? "").split("\n").map((frame) => frame.split("@")[0]);
    const own = names.filter((name) => name && !name.includes("reportingExceptions"));
    console.error(`Uncaught ${thrown}${own.map((name) => `\n  in ${name}`).join("")}\n`);
  }
  throw thrown;
}
