// Fits a flame graph to its window, and adds zoom, search and tooltips.
// Names come from the profiled program: they only ever pass through textContent.
"use strict";

(() => {
  const SVG = "http://www.w3.org/2000/svg";
  const HTML = "http://www.w3.org/1999/xhtml";
  const MIN_VISIBLE_WIDTH = 0.4;
  const LABEL_PADDING = 4;
  const MIN_LABEL_CELLS = 3;
  const TOOLTIP_DISTANCE = 14;

  /**
   * @typedef {object} Span
   * @property {number} start
   * @property {number} value
   * @property {number} depth
   *
   * @typedef {object} FrameParts
   * @property {string} name
   * @property {Element} element
   * @property {Element} title
   * @property {Element} rect
   * @property {Element | null} label
   *
   * @typedef {Span & FrameParts} Frame
   */

  /**
   * @param {string} selector
   * @param {ParentNode} parent
   * @returns {Element}
   */
  function find(selector, parent = document) {
    const element = parent.querySelector(selector);
    if (!element) throw new Error(`the flame graph has no ${selector}`);
    return element;
  }

  /**
   * @param {Element} element
   * @param {string} name
   */
  function numberIn(element, name) {
    return Number(element.getAttribute(`data-${name}`));
  }

  /**
   * @param {Element} element
   * @param {Record<string, string | number>} attributes
   */
  function set(element, attributes) {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  }

  /**
   * @param {Element} parent
   * @param {string} namespace
   * @param {string} tag
   * @param {Record<string, string | number>} attributes
   */
  function add(parent, namespace, tag, attributes = {}) {
    const element = document.createElementNS(namespace, tag);
    set(element, attributes);
    return parent.appendChild(element);
  }

  /**
   * @param {Element} element
   * @returns {Frame}
   */
  function readFrame(element) {
    const title = find("title", element);
    return {
      start: numberIn(element, "start"),
      value: numberIn(element, "value"),
      depth: numberIn(element, "depth"),
      name: (title.textContent ?? "").split("\n", 1)[0],
      element,
      title,
      rect: find("rect", element),
      label: element.querySelector("text"),
    };
  }

  const page = find("svg");
  const graph = find("#graph");
  const header = find("#header");
  const margin = numberIn(page, "margin");
  const headerHeight = numberIn(page, "header-height");
  const rowHeight = numberIn(page, "row-height");
  /** Each caller comes before its callees. */
  const frames = Array.from(graph.querySelectorAll(".frame"), readFrame);
  const frameOf = new Map(frames.map((frame) => [frame.element, frame]));
  /** @type {Span} */
  const everything = { start: 0, value: numberIn(page, "total"), depth: -1 };

  const bar = add(header, SVG, "foreignObject", { width: "100%", height: headerHeight });
  const controls = add(bar, HTML, "div", { id: "controls" });
  const matched = add(controls, HTML, "span", { id: "matched", role: "status" });
  const reset = add(controls, HTML, "button", { id: "reset", title: "Escape" });
  const search = /** @type {HTMLInputElement} */ (
    add(controls, HTML, "input", {
      id: "search",
      type: "search",
      placeholder: "Search: text or /regex/",
      "aria-label": "Search for functions",
      spellcheck: "false",
    })
  );
  const overlay = add(page, SVG, "foreignObject", { width: "100%", height: "100%" });
  const tooltip = add(overlay, HTML, "div", { id: "tooltip", hidden: "" });

  let zoomed = everything;
  /** @type {Frame | undefined} */
  let hovered;
  /** Where the lowest row stands. */
  let base = 0;
  /** The graph never gets lower than it is unzoomed, so that zooming in does not move its rows. */
  let unzoomedRows = 0;

  /**
   * Only nothing reads as 0% and only the whole as 100%, as in the tooltips.
   * @param {number} share
   */
  function percent(share) {
    if (share === 0 || share === 1) return `${100 * share}%`;
    return share < 0.0005 ? "<0.1%" : `${Math.min(100 * share, 99.9).toFixed(1)}%`;
  }

  function measureCell() {
    const sample = /** @type {SVGTextElement} */ (add(graph, SVG, "text"));
    sample.textContent = "m".repeat(100);
    const width = sample.getComputedTextLength() / 100;
    sample.remove();
    return width || 6.63;
  }

  /**
   * The start of text that fits. Characters from Hangul on may take two cells.
   * @param {string} text
   * @param {number} cells
   */
  function fitting(text, cells) {
    let length = 0;
    for (const character of text) {
      cells -= character >= "\u1100" ? 2 : 1;
      if (cells < 0) break;
      length += character.length;
    }
    return text.slice(0, length);
  }

  /**
   * @param {Frame} frame
   * @param {number} cells
   */
  function labelOf(frame, cells) {
    if (cells < MIN_LABEL_CELLS) return "";
    const short = frame.name.slice(numberIn(frame.element, "namespace"));
    const whole = [frame.name, short].find((text) => fitting(text, cells) === text);
    return whole ?? `${fitting(short, cells - 1)}…`;
  }

  /**
   * @param {Frame} frame
   * @param {number} x
   * @param {number} width
   * @param {number} cellWidth
   */
  function place(frame, x, width, cellWidth) {
    const text = labelOf(frame, Math.floor((width - 1.5 * LABEL_PADDING) / cellWidth));
    set(frame.rect, { x, width: width - Math.min(width / 4, 1) });
    frame.element.classList.toggle("caller", frame.depth < zoomed.depth);
    if (text && !frame.label) {
      const y = frame.rect.getAttribute("y") ?? 0;
      frame.label = add(frame.element, SVG, "text", { y, dy: 12 });
    }
    if (!frame.label) return;
    frame.label.textContent = text;
    set(frame.label, { x: x + LABEL_PADDING });
  }

  /**
   * How much of frame lies within the zoomed span: all of a callee, and part of a caller.
   * @param {Span} frame
   */
  function overlap(frame) {
    const end = Math.min(frame.start + frame.value, zoomed.start + zoomed.value);
    return end - Math.max(frame.start, zoomed.start);
  }

  function graphWidth() {
    return Math.max(page.getBoundingClientRect().width - 2 * margin, 1);
  }

  function pinHeader() {
    set(header, { transform: `translate(0 ${window.scrollY})` });
  }

  /**
   * The graph grows upwards, so scrolling makes up for it and its rows stay where they are.
   * @param {number} rows
   */
  function makeRoom(rows) {
    const fromBase = base - window.scrollY;
    base = headerHeight + (rows + 1) * rowHeight;
    set(page, { height: Math.max(base + margin, window.innerHeight) });
    set(graph, { transform: `translate(${margin} ${base})` });
    window.scrollTo(0, base - fromBase);
    pinHeader();
  }

  function draw() {
    const least = (MIN_VISIBLE_WIDTH * zoomed.value) / graphWidth();
    const visible = new Set(frames.filter((frame) => overlap(frame) >= least));
    let rows = zoomed === everything ? 4 : unzoomedRows;
    for (const frame of visible) rows = Math.max(rows, frame.depth + 2);
    if (zoomed === everything) unzoomedRows = rows;
    makeRoom(rows);

    // Measured again, since a scroll bar may have come or gone.
    const width = graphWidth();
    const scale = width / zoomed.value;
    const cellWidth = measureCell();
    for (const frame of frames) {
      const display = visible.has(frame) ? "inline" : "none";
      if (frame.element.getAttribute("display") !== display) set(frame.element, { display });
    }
    for (const frame of visible) {
      const x = Math.max(frame.start - zoomed.start, 0) * scale;
      place(frame, x, overlap(frame) * scale, cellWidth);
    }
    set(find("#all rect"), { width: width - 1 });
    reset.toggleAttribute("hidden", zoomed === everything);
  }

  /** @param {Span} span */
  function zoom(span) {
    zoomed = span;
    hover(undefined);
    draw();
    showMatches();
  }

  /**
   * Plain text, since names are full of brackets and stars; between slashes, a regular expression.
   * @param {string} query
   * @returns {((name: string) => boolean) | undefined} nothing for a malformed expression
   */
  function matcherFor(query) {
    const [, source, flags] = /^\/(.+)\/(i?)$/.exec(query) ?? [];
    if (!source) return (name) => name.toLowerCase().includes(query.toLowerCase());
    try {
      const expression = new RegExp(source, flags);
      return (name) => expression.test(name);
    } catch {
      return undefined;
    }
  }

  /**
   * A match within another is not counted again.
   * @param {Frame[]} matches
   */
  function describeMatches(matches) {
    const isPartial = numberIn(page, "left-out") > 0;
    if (!matches.length) return isPartial ? "No match among the frames drawn" : "No match";
    let [end, sum, zoomedSum] = [0, 0, 0];
    for (const frame of matches) {
      if (frame.start < end) continue;
      end = frame.start + frame.value;
      sum += frame.value;
      zoomedSum += Math.max(overlap(frame), 0);
    }
    const ofAll = `Matched ${isPartial ? "at least " : ""}${percent(sum / everything.value)}`;
    if (zoomed === everything) return ofAll;
    return `${ofAll} of all, ${percent(zoomedSum / zoomed.value)} of this view`;
  }

  function showMatches() {
    const matcher = search.value ? matcherFor(search.value) : undefined;
    const matches = frames.filter((frame) =>
      frame.element.classList.toggle("match", matcher?.(frame.name) ?? false),
    );
    graph.classList.toggle("searching", matches.length > 0);
    if (matcher) matched.textContent = describeMatches(matches);
    else matched.textContent = search.value ? "Not a regular expression" : "";
  }

  /**
   * The frame's own title is taken out meanwhile, or the browser would show a second tooltip.
   * @param {Frame | undefined} frame
   */
  function hover(frame) {
    if (frame === hovered) return;
    hovered?.element.prepend(hovered.title);
    hovered = frame;
    tooltip.toggleAttribute("hidden", !frame);
    tooltip.replaceChildren();
    if (!frame) return;
    frame.title.remove();
    const lines = (frame.title.textContent ?? "").split("\n");
    if (zoomed !== everything && frame.depth > zoomed.depth) {
      lines.push(`${percent(frame.value / zoomed.value)} of this view`);
    }
    for (const line of lines) add(tooltip, HTML, "div").textContent = line;
  }

  /** @param {MouseEvent} pointer */
  function moveTooltip(pointer) {
    const { width, height } = tooltip.getBoundingClientRect();
    const x = Math.min(pointer.clientX + TOOLTIP_DISTANCE, graphWidth() + margin - width);
    const below = pointer.clientY + TOOLTIP_DISTANCE;
    const y = below + height < window.innerHeight ? below : below - height - 2 * TOOLTIP_DISTANCE;
    set(overlay, { x: Math.max(x, 0), y: Math.max(y, 0) + window.scrollY });
  }

  /** @param {Event} event */
  function frameAt(event) {
    const element = event.target instanceof Element && event.target.closest(".frame");
    return element ? frameOf.get(element) : undefined;
  }

  /** @param {KeyboardEvent} event */
  function handleKey(event) {
    const isFind = event.key === "f" && (event.ctrlKey || event.metaKey);
    if (isFind || (event.key === "/" && event.target !== search)) {
      event.preventDefault();
      search.focus({ preventScroll: true });
      search.select();
    } else if (event.key === "Escape") {
      search.value = "";
      zoom(everything);
    }
  }

  reset.textContent = "Reset zoom";
  reset.addEventListener("click", () => zoom(everything));
  graph.addEventListener("click", (event) => zoom(frameAt(event) ?? everything));
  search.addEventListener("input", showMatches);
  page.addEventListener("mouseleave", () => hover(undefined));
  window.addEventListener("mousemove", (event) => {
    hover(frameAt(event));
    if (hovered) moveTooltip(event);
  });
  window.addEventListener("keydown", handleKey);
  window.addEventListener("resize", draw);
  window.addEventListener("scroll", pinHeader);

  page.classList.add("live");
  page.removeAttribute("viewBox");
  set(page, { width: "100%" });
  // The first drawing scrolls to the roots, where a tall graph is read from.
  draw();
})();
