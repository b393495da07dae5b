import { find } from "./dom.js";

/** @typedef {{at: number, values: Record<string, number>}} Sample at is in seconds */

// The time axis grows with the history, up to the last of these.
const spans = [30, 60, 120, 300];
const margin = { left: 50, right: 2, top: 8, bottom: 20 };
const gridLines = 4;
const headroom = 1.1;
const longestStep = 5; // seconds between samples, beyond which the line breaks

/** @param {string} tag @param {Record<string, string | number>} attributes @param {string} [text] */
function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return element;
}

/** The least round number that is at least n. @param {number} n */
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 1.5, 2, 2.5, 3, 4, 5, 6, 8].find((step) => step * power >= n) ?? 10);
}

export class Chart {
  /** @type {Sample[]} */
  #samples = [];
  /** @type {number | undefined} */
  #pointer;
  #svg = shape("svg", { role: "img" });
  #legend = document.createElement("div");
  #style;

  /**
   * @param {string} selector
   * @param {{colors: string[], floor: number, axis: (n: number) => string, value: (n: number) => string, empty: string}} style
   *   floor is the least top of the axis, and empty the legend when there is no series
   */
  constructor(selector, style) {
    this.#style = style;
    this.#legend.className = "legend";
    this.#svg.setAttribute("aria-label", find(selector).textContent ?? "");
    find(selector).append(this.#svg, this.#legend);
    this.#svg.addEventListener("pointermove", (event) => this.#point(event.clientX - this.#svg.getBoundingClientRect().left));
    this.#svg.addEventListener("pointerleave", () => this.#point(undefined));
    new ResizeObserver(() => this.#draw()).observe(find(selector));
  }

  /** @param {Sample} sample */
  add(sample) {
    this.#samples = [...this.#samples.filter(({ at }) => at >= sample.at - Math.max(...spans)), sample];
    this.#draw();
  }

  /** @param {number | undefined} x */
  #point(x) {
    this.#pointer = x;
    this.#draw();
  }

  #draw() {
    const samples = this.#samples, { colors, floor, axis } = this.#style;
    const { width, height } = this.#svg.getBoundingClientRect();
    const right = width - margin.right, bottom = height - margin.bottom;
    const now = samples.at(-1)?.at ?? 0;
    const span = spans.find((seconds) => seconds >= now - (samples[0]?.at ?? now)) ?? Math.max(...spans);
    const top = gridLines * roundUp(Math.max(floor, ...samples.flatMap(({ values }) => Object.values(values).map((value) => value * headroom))) / gridLines);
    const x = (/** @type {number} */ at) => right - ((now - at) / span) * (right - margin.left);
    const y = (/** @type {number} */ value) => bottom - (value / top) * (bottom - margin.top);

    const shapes = [];
    for (let i = 0; i <= gridLines; i++) {
      const value = (top * i) / gridLines, level = Math.round(y(value)) + 0.5;
      shapes.push(shape("line", { class: "grid", x1: margin.left, x2: right, y1: level, y2: level }),
        shape("text", { x: margin.left - 8, y: level + 4, "text-anchor": "end" }, axis(value)));
    }
    ["end", "middle", "start"].forEach((anchor, i) => shapes.push(
      shape("text", { x: x(now - (span * i) / 2), y: height - 3, "text-anchor": anchor }, i ? `${(span * i) / 2} s ago` : "now")));

    const names = [...new Set(samples.flatMap(({ values }) => Object.keys(values)))];
    const series = names.map((name, i) => ({ name, color: `var(--${colors[i % colors.length]})` }));
    for (const { name, color } of series) {
      for (const run of this.#unbrokenRuns()) {
        const points = run.map(({ at, values }) => `${x(at).toFixed(1)},${y(values[name] ?? 0).toFixed(1)}`).join(" ");
        const group = shape("g", {});
        group.style.color = color;
        group.append(shape("polygon", { class: "area", points: `${x(run[0].at)},${bottom} ${points} ${x(run[run.length - 1].at)},${bottom}` }),
          shape("polyline", { class: "line", points }));
        shapes.push(group);
      }
    }

    let shown = samples.at(-1);
    const pointer = this.#pointer;
    if (shown && pointer !== undefined) {
      shown = samples.reduce((a, b) => (Math.abs(x(a.at) - pointer) < Math.abs(x(b.at) - pointer) ? a : b));
      shapes.push(shape("line", { class: "cursor", x1: x(shown.at), x2: x(shown.at), y1: margin.top, y2: bottom }));
    }
    this.#svg.replaceChildren(...shapes);
    this.#showLegend(series, shown);
  }

  #unbrokenRuns() {
    /** @type {Sample[][]} */
    const runs = [];
    this.#samples.forEach((sample, i) => {
      if (i === 0 || sample.at - this.#samples[i - 1].at > longestStep) runs.push([]);
      runs[runs.length - 1].push(sample);
    });
    return runs;
  }

  /** @param {{name: string, color: string}[]} series @param {Sample | undefined} sample */
  #showLegend(series, sample) {
    this.#legend.classList.toggle("muted", series.length === 0);
    this.#legend.replaceChildren(series.length ? "" : this.#style.empty, ...series.map(({ name, color }) => {
      const [entry, swatch, value] = ["span", "i", "b"].map((tag) => document.createElement(tag));
      swatch.style.color = color;
      value.textContent = this.#style.value(sample?.values[name] ?? 0);
      entry.append(swatch, name, value);
      return entry;
    }));
  }
}
