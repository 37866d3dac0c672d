"use strict";
// A job's log. It opens at its end, whatever its size, and follows the job while it runs.
(async () => {
  const root = document.getElementById("log");
  if (!root) return;
  const [box, status, earlier, unfold] = [".log", "[role=status]", "#earlier", "#unfold"].map((s) => root.querySelector(s));
  const TAIL = 128 * 1024, PAGE = 1024 * 1024, MOST_KEPT = 8 * PAGE, BLOCK_LINES = 200, LONGEST_LINE = 10000;
  const HEADING = /^(?:--- (?![ab]\/|FAIL|PASS)|::group::)(.*)/, ESCAPE = /\x1b(?:\[([0-9;:?]*)([@-~])|\][^\x07\x1b]*(?:\x07|\x1b\\)|.?)/g;
  const LEVELS = [0, 95, 135, 175, 215, 255];

  function palette(n) {
    if (n < 16) return `var(--ansi${n % 8})`;
    if (n >= 232) return `rgb(${Array(3).fill(8 + 10 * (n - 232))})`;
    return `rgb(${[36, 6, 1].map((size) => LEVELS[Math.floor((n - 16) / size) % 6])})`;
  }

  // The style after an SGR sequence. Its values come from numbers alone.
  function restyled(style, parameters) {
    const codes = parameters.replaceAll("::", ":").split(/[;:]/).map(Number);
    style = { ...style };
    while (codes.length) {
      const code = codes.shift(), kind = Math.floor(code / 10), number = code % 10;
      const property = { 3: "color", 9: "color", 4: "backgroundColor", 10: "backgroundColor" }[kind];
      if (code === 0) style = {};
      else if (!property) {
        Object.assign(style, {
          1: { fontWeight: "bold" }, 2: { opacity: 0.7 }, 3: { fontStyle: "italic" }, 4: { textDecoration: "underline" },
          22: { fontWeight: "", opacity: "" }, 23: { fontStyle: "" }, 24: { textDecoration: "" },
        }[code]);
      } else if (number === 9) style[property] = "";
      else {
        const value = number < 8 ? palette(number) : codes.shift() === 5 ? palette(codes.shift()) : `rgb(${codes.splice(0, 3)})`;
        style[property] = property === "color" ? value : `color-mix(in srgb, ${value} 30%, transparent)`;
      }
    }
    return style;
  }

  // Turns text into folds of lines. A line that is not yet ended is drawn again with the next text.
  class Writer {
    decoder = new TextDecoder();
    rest = "";
    style = {};
    unended = element("div");

    constructor(into) {
      this.into = this.fold = into;
    }

    write(bytes) {
      const lines = (this.rest + this.decoder.decode(bytes, { stream: true })).split("\n");
      this.rest = lines.pop();
      for (const line of lines) this.line(line);
      const { style } = this;
      this.unended.replaceChildren(...this.styled(this.rest));
      this.style = style;
      this.fold.append(this.unended);
    }

    line(text) {
      const heading = HEADING.exec(text);
      if (heading || text.startsWith("::endgroup::")) {
        this.style = {};
        this.block = null;
        this.fold = heading ? this.into.appendChild(element("details", { open: "" }, element("summary", {}, ...this.styled(heading[1])))) : this.into;
        return;
      }
      if (!this.block || ++this.count >= BLOCK_LINES) { // blocks out of sight are not laid out
        this.block = this.fold.appendChild(element("div"));
        this.count = 0;
      }
      this.block.append(...this.styled(text), "\n");
    }

    styled(line) {
      let parts = [], from = 0;
      const add = (text) => {
        if (text.includes("\r")) { // a progress bar: only its last state stays
          parts = [];
          text = text.slice(text.lastIndexOf("\r") + 1);
        }
        if (text.length > LONGEST_LINE) text = `${text.slice(0, LONGEST_LINE)}… (the download has the rest)`;
        if (!text) return;
        const plain = !Object.values(this.style).some(Boolean), span = plain ? text : element("span", {}, text);
        if (!plain) Object.assign(span.style, this.style);
        parts.push(span);
      };
      line = line.replace(/\r+$/, "");
      for (const found of line.matchAll(ESCAPE)) {
        add(line.slice(from, found.index));
        if (found[2] === "m") this.style = restyled(this.style, found[1]);
        from = found.index + found[0].length;
      }
      add(line.slice(from));
      return parts.slice(0, LONGEST_LINE);
    }
  }

  async function read(offset) {
    const response = await fetch(`${root.dataset.source}?attempt=${root.dataset.attempt}&offset=${offset}`);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const size = +response.headers.get("X-Log-Size");
    return {
      size,
      start: offset < 0 ? Math.max(0, size + offset) : offset,
      bytes: new Uint8Array(await response.arrayBuffer()),
      complete: response.headers.get("X-Log-Complete") === "true",
    };
  }

  // From the first whole line on.
  function aligned({ start, bytes }) {
    const skipped = start && bytes.indexOf(10) + 1;
    return skipped < bytes.length ? [start + skipped, bytes.subarray(skipped)] : [start, bytes];
  }

  const megabytes = (bytes) => `${(bytes / 1e6).toLocaleString("en", { maximumFractionDigits: 1 })} MB`;
  let first = 0, end = null, opened, writer, latest;

  function describe() {
    earlier.hidden = !first;
    const part = first ? `the last ${megabytes(end - first)} of ${megabytes(end)}` : end ? "" : "empty";
    status.textContent = [part, latest.complete ? "" : "following"].filter(Boolean).join(", ");
  }

  earlier.addEventListener("click", async () => {
    earlier.disabled = true;
    try {
      const page = await read(Math.max(0, first - PAGE)), part = element("div"), height = box.scrollHeight;
      const [start, bytes] = aligned({ start: page.start, bytes: page.bytes.subarray(0, first - page.start) });
      new Writer(part).write(bytes);
      box.prepend(part);
      box.scrollTop = box.scrollHeight - height;
      first = start;
      describe();
    } catch (error) {
      complain(error.message);
    }
    earlier.disabled = false;
  });

  unfold.addEventListener("click", () => {
    const opening = unfold.textContent === "Unfold all";
    for (const fold of box.querySelectorAll("details")) fold.open = opening;
    unfold.textContent = opening ? "Fold all" : "Unfold all";
  });

  while (!(latest?.complete && end >= latest.size)) {
    const following = () => box.scrollHeight - box.scrollTop - box.clientHeight < 40;
    try {
      if (end !== null && following() && latest.size - opened > MOST_KEPT) end = null; // let the start go
      latest = await read(end ?? -TAIL);
    } catch (error) {
      status.textContent = `${error.message}; trying again`;
      await new Promise((wake) => setTimeout(wake, 5000));
      continue;
    }
    const follow = end === null || following();
    if (end === null) {
      const [start, bytes] = aligned(latest);
      box.replaceChildren();
      (writer = new Writer(box)).write(bytes);
      first = opened = start;
      // Only the last step that printed anything stays unfolded: a failure is there.
      const filled = [...box.querySelectorAll("details:has(> div:not(:empty))")];
      for (const fold of filled.slice(0, -1)) fold.open = false;
    } else writer.write(latest.bytes);
    end = latest.start + latest.bytes.length;
    describe();
    if (follow) box.scrollTop = box.scrollHeight;
    if (end >= latest.size && !latest.complete) await new Promise((wake) => setTimeout(wake, 1000));
  }
})();
