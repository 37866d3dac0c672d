"use strict";
// A series' charts. A point's x is its place in the main branch's order, never its date.
(async () => {
  const root = document.getElementById("charts");
  const SHORT = 12, TOP = 22, CLOSEST = 4;
  const day = (seconds) => new Date(seconds * 1000).toLocaleDateString("sv", { timeZone: "UTC" });
  const percent = (ratio) => (ratio - 1).toLocaleString("en", { style: "percent", signDisplay: "exceptZero", maximumFractionDigits: 1 });

  function colour(name) {
    const probe = root.appendChild(element("i"));
    probe.style.color = `var(--${name})`;
    const { color } = getComputedStyle(probe);
    probe.remove();
    return color;
  }

  // Round values, also where the range is far less than a decade.
  function logTicks(_, __, low, high) {
    const power = (value) => 10 ** Math.floor(Math.log10(value)), wanted = (high - low) / 6;
    const step = [1, 2, 5, 10].map((digit) => digit * power(wanted)).find((each) => each >= wanted);
    const ticks = high / low < 8
      ? Array.from({ length: 8 }, (_, i) => (Math.floor(low / step) + i) * step)
      : Array.from({ length: Math.log10(high / low) + 2 }, (_, i) => power(low) * 10 ** i)
        .flatMap((decade) => (high / low < 1000 ? [1, 2, 5] : [1]).map((digit) => digit * decade));
    return ticks.filter((tick) => tick >= low && tick <= high);
  }

  // Each is {at, sign, tone, text}, least important first, as later ones are drawn on top.
  function marksOf({ points, steps, releases, edits, environment_changes }, places) {
    const change = (each) => `${each.name} ${each.previous ?? "absent"} → ${each.current ?? "absent"}`;
    const stepMark = (step) => {
      const machine = step.cause === "environment", size = step.ratio ? ` of ${percent(step.ratio)}` : "";
      return {
        at: places.get(step.commit),
        sign: machine ? "◆" : step.after > step.before ? "▲" : "▼",
        tone: machine || step.worse === null ? "warn" : step.worse ? "bad" : "good",
        text: step.cause === "drift" ? `drift${size} since ${step.detail}` : `step${size}, from the ${step.cause}`,
      };
    };
    return [
      ...releases.map(({ tag, position }) =>
        ({ at: points.position.findLastIndex((each) => each <= position), sign: "⚑", tone: "muted", text: tag, label: tag })),
      ...edits.map((commit) => ({ at: places.get(commit), sign: "✎", tone: "muted", text: "the benchmark was edited" })),
      ...Object.entries(environment_changes).map(([commit, changes]) =>
        ({ at: places.get(commit), sign: "◆", tone: "warn", text: changes.slice(0, 4).map(change).join(", ") })),
      ...steps.map(stepMark),
    ].filter((mark) => mark.at >= 0);
  }

  class Chart {
    constructor(figure, history) {
      Object.assign(this, history, { box: figure.querySelector(".chart"), readout: figure.querySelector(".readout") });
      this.places = new Map(this.points.commit.map((commit, index) => [commit, index]));
      this.marks = marksOf(history, this.places);
      this.last = this.points.commit.length - 1;
      this.paired = this.points.trend.some((value) => value !== null);
      this.subjects = new Map();
      this.box.addEventListener("keydown", (event) => this.press(event));
      new ResizeObserver(() => this.plot?.setSize(this.size())).observe(this.box);
    }

    size = () => ({ width: this.box.clientWidth, height: this.box.clientHeight });
    find = (prefix) => (prefix ? this.points.commit.findIndex((commit) => commit.startsWith(prefix)) : -1);

    // A commit that this card lacks is placed by its position, which another card knows.
    place(prefix, otherwise) {
      const owner = [this, ...charts].find((chart) => chart.find(prefix) >= 0);
      if (!owner) return otherwise;
      if (owner === this) return this.find(prefix);
      const position = owner.points.position[owner.find(prefix)];
      return Math.max(0, this.points.position.findLastIndex((each) => each <= position));
    }

    range() {
      const from = view.get("last") ? Math.max(0, this.last + 1 - view.get("last")) : this.place(view.get("from"), 0);
      const to = this.place(view.get("to"), this.last), margin = Math.max(0.5, (to - from) / 100);
      return from <= to ? [from - margin, to + margin] : [-0.5, this.last + 0.5];
    }

    zoom(from, to) {
      const name = (x) => this.points.commit[Math.max(0, Math.min(this.last, Math.round(x)))].slice(0, SHORT);
      if (to - from >= Math.min(CLOSEST, this.last)) view.set({ last: "", from: from > 0 && name(from), to: to < this.last && name(to) });
      drawAll();
    }

    draw() {
      this.plot?.destroy();
      if (this.last < 0) return this.readout.replaceChildren("No run of the main branch has it.");
      const { points } = this, trend = view.get("trend") && this.paired, log = view.get("log");
      const colours = Object.fromEntries(["link", "muted", "line", "bad", "good", "warn"].map((name) => [name, colour(name)]));
      const lines = (trend ? [points.trend] : [points.value, points.high, points.low])
        .map((values) => (log ? values.map((value) => (value > 0 ? value : null)) : values));
      const label = (value) => (trend ? percent(value) : quantity(value, this.series.unit));
      const axis = { stroke: colours.muted, font: "12px sans-serif", ticks: { show: false }, grid: { stroke: colours.line, width: 1 } };
      const edge = { width: 0, points: { show: false }, auto: false }, range = this.range();
      const padded = (_, low, high) => {
        if (low === null || !isFinite(low)) return [1, 10];
        if (log) return [low / (1.03 * (high / low) ** 0.06), high * 1.03 * (high / low) ** 0.06];
        const margin = (high - low) * 0.06 + Math.abs(high) * 0.02 || 1;
        return [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin];
      };
      this.plot = new uPlot({
        ...this.size(),
        padding: [TOP, 34, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { setScale: false, dist: 6 }, points: { show: (plot, i) => (i === 1 ? element("div") : null), size: 8 } },
        scales: { x: { time: false, range }, y: { distr: log ? 3 : 1, range: padded } },
        axes: [
          { ...axis, grid: { show: false }, size: 28, space: 110, incrs: [1, 2, 5, 10, 20, 25, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000],
            values: (_, ticks) => ticks.map((x) => (x in points.commit ? day(points.committed_at[x]) : "")) },
          { ...axis, size: 72, values: (_, ticks) => ticks.map(label), ...(log && { splits: logTicks, filter: (_, ticks) => ticks }) },
        ],
        series: [{}, { stroke: colours.link, width: 1.5, points: { size: 4, fill: colours.link, space: 6 } }, edge, edge].slice(0, lines.length + 1),
        bands: trend ? [] : [{ series: [2, 3], fill: colours.link.replace(")", ", 0.16)") }],
        hooks: {
          draw: [(plot) => this.drawMarks(plot, colours)],
          setCursor: [({ cursor }) => cursor.idx != null && this.choose(cursor.idx)],
          setSelect: [(plot) => this.zoom(...[plot.select.left, plot.select.left + plot.select.width].map((x) => plot.posToVal(x, "x")))],
        },
      }, [points.commit.map((_, index) => index), ...lines], this.box);
      let pressed;
      this.plot.over.addEventListener("pointerdown", (event) => (pressed = event));
      this.plot.over.addEventListener("click", (event) => { // a finger only chooses: it cannot hover
        if (pressed?.pointerType === "mouse" && Math.abs(event.clientX - pressed.clientX) < 6) location.assign(this.link());
      });
      const at = this.find(view.get("at")), start = this.index ?? (at < 0 ? this.last : at);
      this.index = null;
      this.choose(Math.max(Math.ceil(range[0]), 0, Math.min(Math.floor(range[1]), this.last, start)));
      if (at >= 0) queueMicrotask(() => this.point(this.index));
    }

    drawMarks({ ctx, bbox, scales }, colours) {
      const scale = devicePixelRatio, taken = [];
      const shown = this.marks.filter(({ at }) => at >= scales.x.min && at <= scales.x.max);
      ctx.save();
      ctx.font = `${11 * scale}px sans-serif`;
      ctx.textAlign = "left";
      ctx.textBaseline = "alphabetic";
      ctx.lineWidth = scale;
      ctx.setLineDash([2 * scale, 3 * scale]);
      for (const mark of shown.reverse()) { // the most important claim their room first
        const x = Math.round(bbox.left + (bbox.width * (mark.at - scales.x.min)) / (scales.x.max - scales.x.min));
        const left = x - 5 * scale;
        const text = [`${mark.sign} ${mark.label ?? ""}`.trim(), mark.sign].find((each) =>
          taken.every(([from, to]) => left + ctx.measureText(each).width < from || left > to - 2 * scale));
        if (!text) continue;
        taken.push([left, left + ctx.measureText(text).width]);
        ctx.strokeStyle = ctx.fillStyle = colours[mark.tone];
        ctx.globalAlpha = 1;
        ctx.fillText(text, left, bbox.top - 5 * scale);
        ctx.globalAlpha = 0.55;
        ctx.beginPath();
        ctx.moveTo(x + 0.5, bbox.top);
        ctx.lineTo(x + 0.5, bbox.top + bbox.height);
        ctx.stroke();
      }
      ctx.restore();
    }

    link() {
      const { job, device, name } = this.series;
      return `${root.dataset.root}/compare?${new URLSearchParams({ head: this.points.commit[this.index], job, device, row: name })}`;
    }

    choose(index) {
      if (index === this.index) return;
      this.index = index;
      const { commit, value, ratio, committed_at } = this.points;
      const subject = element("span", {}, this.subjects.get(index) ?? "");
      const facts = [
        day(committed_at[index]),
        ratio[index] && `${percent(ratio[index])} against its base`,
        ...this.marks.filter(({ at }) => at === index).map(({ sign, text }) => `${sign} ${text}`),
      ];
      this.readout.replaceChildren(
        element("b", {}, quantity(value[index], this.series.unit)), " ",
        element("a", { href: this.link() }, element("code", {}, commit[index].slice(0, 7)), " ", subject),
        element("small", {}, facts.filter(Boolean).join(" · ")));
      clearTimeout(this.timer);
      if (this.subjects.has(index)) return;
      this.timer = setTimeout(async () => {
        const response = await fetch(`${root.dataset.root}/subject?commit=${commit[index]}`).catch(() => null);
        if (response?.ok) this.subjects.set(index, (subject.textContent = await response.json()));
      }, 60);
    }

    point(index) {
      this.choose(index);
      this.plot.setCursor({ left: this.plot.valToPos(index, "x"), top: 1 });
    }

    press(event) {
      if (event.altKey || event.ctrlKey || event.metaKey || !this.plot) return;
      const [low, high] = this.range(), from = Math.max(0, Math.ceil(low)), to = Math.min(this.last, Math.floor(high));
      const stride = event.shiftKey ? 10 : 1;
      const target = { ArrowLeft: this.index - stride, ArrowRight: this.index + stride, Home: from, End: to }[event.key];
      const factor = { "+": 0.5, "=": 0.5, "-": 2, 0: 1e6 }[event.key];
      if (event.key === "Enter") location.assign(this.link());
      else if (target !== undefined) this.point(Math.max(from, Math.min(to, target)));
      else if (factor) this.zoom(this.index - ((to - from) * factor) / 2, this.index + ((to - from) * factor) / 2);
      else return;
      event.preventDefault();
    }
  }

  function drawAll() {
    for (const chart of charts) chart.draw();
    const range = view.get("from") || view.get("to") ? null : view.get("last");
    for (const button of root.querySelectorAll("[data-last]")) button.ariaPressed = button.dataset.last === range;
  }

  let charts;
  try {
    charts = await Promise.all([...root.querySelectorAll("[data-series]")].map(async (figure) => {
      const response = await fetch(`/series/${figure.dataset.series}?data=1`);
      if (!response.ok) throw new Error(`the series did not load: the server answered ${response.status}`);
      return new Chart(figure, await response.json());
    }));
  } catch (error) {
    return complain(error.message);
  }

  for (const box of root.querySelectorAll("[type=checkbox]")) {
    box.checked = Boolean(view.get(box.name));
    box.addEventListener("change", () => {
      view.set({ [box.name]: box.checked && "1" });
      if (box.name === "cards") location.reload();
      else drawAll();
    });
  }
  if (!charts.some((chart) => chart.paired)) {
    const box = root.querySelector("[name=trend]");
    box.disabled = true;
    box.parentNode.title = "It needs paired runs, and these were imported or uploaded";
  }
  for (const button of root.querySelectorAll("[data-last]")) {
    button.addEventListener("click", () => {
      view.set({ last: button.dataset.last, from: "", to: "" });
      drawAll();
    });
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  drawAll();
})();
