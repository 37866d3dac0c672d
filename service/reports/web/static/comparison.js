"use strict";
// The comparison's table: filter, sort, and open a row.
(() => {
  const root = document.getElementById("comparison");
  if (!root) return;
  const [body, find, verdict, count, more, later] =
    ["tbody", "[name=find]", "[name=verdict]", "output", "#more", "#later"].map((s) => root.querySelector(s));
  const first = [...body.rows];
  const page = first.length;
  let limit = page, loading;

  async function load() {
    if (later.dataset.source) {
      const response = await fetch(later.dataset.source);
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      later.innerHTML = await response.text(); // the server's own template, escaped there
    }
    return [...first, ...later.content.children];
  }

  function ordered(rows) {
    const sort = view.get("sort"), key = sort.replace("-", ""), sign = sort.startsWith("-") ? -1 : 1;
    if (!key) return rows;
    if (key === "name") {
      const { compare } = new Intl.Collator("en", { numeric: true });
      return rows.sort((a, b) => sign * compare(a.dataset.name, b.dataset.name));
    }
    const values = new Map(rows.map((row) => [row, sign * row.dataset[key]]));
    return rows.sort((a, b) => isNaN(values.get(a)) - isNaN(values.get(b)) || values.get(a) - values.get(b));
  }

  async function show() {
    let all;
    try {
      all = await (loading ??= load());
    } catch (error) {
      loading = null;
      count.value = `The other rows did not load: ${error.message}.`;
      return;
    }
    const words = find.value.toLowerCase().split(/\s+/);
    const kept = ordered(all.filter(({ dataset }) =>
      (!verdict.value || dataset.verdict === verdict.value) &&
      words.every((word) => dataset.name.toLowerCase().includes(word))));
    const shown = kept.slice(0, limit), opened = kept.find((row) => row.dataset.name === view.get("row"));
    if (opened && !shown.includes(opened)) shown.unshift(opened);
    for (const button of body.querySelectorAll("[aria-expanded=true]")) button.ariaExpanded = "false";
    body.replaceChildren(...shown);
    more.hidden = kept.length <= limit;
    count.value = kept.length < all.length ? `${kept.length} of ${all.length}` : "";
    for (const button of root.querySelectorAll("[data-sort]")) {
      const sorts = { [button.dataset.sort]: "ascending", [`-${button.dataset.sort}`]: "descending" };
      button.parentNode.ariaSort = sorts[view.get("sort")] ?? null;
    }
    if (opened) open(opened);
    return opened;
  }

  function distributions({ samples, unit }) {
    if (!samples) return element("p", { class: "muted" }, "No samples were kept for this row.");
    const sides = samples.split("|").map((side) => side.split(" ").filter(Boolean).map(Number));
    const low = Math.min(...sides.flat()), high = Math.max(...sides.flat());
    const x = (value) => `${2 + 96 * (high > low ? (value - low) / (high - low) : 0.5)}%`;
    const strips = sides.map((values, side) => {
      if (!values.length) return "";
      const sorted = values.toSorted((a, b) => a - b), middle = (values.length - 1) / 2;
      const median = (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
      const dots = values.map((value, i) => element("svg:circle", { cx: x(value), cy: 6 + (i * 7) % 17, r: 3 }));
      return element("div", { class: "split" },
        element("span", {}, ["Previous", "Current"][side]),
        element("svg:svg", { class: `strip side${side}`, "aria-hidden": true },
          ...dots, element("svg:line", { x1: x(median), x2: x(median), y2: 28 })),
        element("small", {},
          `median ${quantity(median, unit)} of ${values.length}, from ${quantity(sorted[0], unit)} to ${quantity(sorted.at(-1), unit)}`));
    });
    return element("figure", {}, element("figcaption", {}, "Distributions, on one scale"), ...strips);
  }

  function open(row) {
    const parts = element("div", {}, distributions(row.dataset), row.querySelector("template")?.content.cloneNode(true) ?? "");
    if (root.dataset.history) {
      const href = `${root.dataset.history}&${new URLSearchParams({ name: row.dataset.name })}`;
      parts.append(element("p", {}, element("a", { href }, "History on the main branch")));
    }
    const columns = [...row.cells].filter((cell) => cell.offsetWidth).length;
    row.after(element("tr", { class: "opened" }, element("td", { colspan: columns }, parts)));
    row.querySelector("button").ariaExpanded = "true";
  }

  root.addEventListener("click", ({ target }) => {
    const row = target.closest("tr[data-name]"), sort = target.dataset.sort;
    if (row && !getSelection().toString()) {
      const opening = row.querySelector("button").ariaExpanded === "false";
      body.querySelector(".opened")?.remove();
      body.querySelector("[aria-expanded=true]")?.setAttribute("aria-expanded", "false");
      view.set({ row: opening && row.dataset.name });
      if (opening) open(row);
    } else if (sort !== undefined) {
      const [usual, reverse] = sort === "name" ? [sort, `-${sort}`] : [`-${sort}`, sort];
      view.set({ sort: sort && (view.get("sort") === usual ? reverse : usual) });
      show();
    } else if (target === more) {
      limit += page;
      show();
    }
  });
  root.addEventListener("input", () => {
    limit = page;
    view.set({ find: find.value, verdict: verdict.value });
    show();
  });

  find.value = view.get("find");
  verdict.value = view.get("verdict");
  if (["find", "verdict", "sort", "row"].some(view.get)) {
    show().then((opened) => opened?.nextSibling.scrollIntoView({ block: "nearest" }));
  }
})();
