"use strict";
// What every script on a page shares: elements, numbers, and the view's state in its URL.

// Children are nodes or text, so nothing that a job wrote is ever parsed as markup.
function element(tag, attributes = {}, ...children) {
  const made = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

function quantity(value, unit) {
  const [scale, name] = (unit === "ns" && TIME_UNITS.find(([size]) => Math.abs(value) >= size)) || [1, unit];
  return `${(value / scale).toLocaleString("en", { maximumSignificantDigits: 4 })} ${name}`.trim();
}

const view = {
  get: (name) => new URLSearchParams(location.search).get(name) ?? "",
  set(values) {
    const url = new URL(location);
    for (const [name, value] of Object.entries(values)) {
      if (value) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    history.replaceState(null, "", url);
  },
};
