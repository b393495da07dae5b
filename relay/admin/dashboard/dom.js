/** @param {string} selector @param {ParentNode} [within] @returns {HTMLElement} */
export function find(selector, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page lacks ${selector}`);
  return element;
}

/** Leaves unchanged text alone, so that it can be selected. @param {string} selector @param {string} text @param {ParentNode} [within] */
export function setText(selector, text, within = document) {
  const element = find(selector, within);
  if (element.textContent !== text) element.textContent = text;
  return element;
}

/**
 * Shows one copy of a template for each item. A row lasts as long as its key, so a refresh loses no click.
 * @template T
 * @param {HTMLElement} list @param {string} template @param {T[]} items @param {(item: T) => string} keyOf
 * @param {(row: HTMLElement, item: T) => void} fill
 */
export function showRows(list, template, items, keyOf, fill) {
  const model = find("*", /** @type {HTMLTemplateElement} */ (find(template)).content);
  const keys = new Set(items.map(keyOf));
  /** @type {Map<string, HTMLElement>} */
  const rows = new Map();
  for (const row of /** @type {HTMLElement[]} */ ([...list.children])) {
    if (keys.has(row.dataset.key ?? "")) rows.set(row.dataset.key ?? "", row);
    else row.remove();
  }
  // Nothing moves from under a pointer that is about to click, or from under the keyboard.
  const held = list.querySelector("button:hover, :focus-visible") !== null && rows.size === items.length;
  items.forEach((item, i) => {
    const row = rows.get(keyOf(item)) ?? document.importNode(model, true);
    row.dataset.key = keyOf(item);
    fill(row, item);
    if (!held && list.children[i] !== row) list.insertBefore(row, list.children[i] ?? null);
  });
}
