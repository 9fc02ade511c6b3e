// Zooming the timeline fetches the detail for the new window, and keeps that window in the URL.
// A saved file has the whole timeline at a few magnifications instead.
(() => {
  const chart = document.getElementById("timeline-chart");
  const controls = document.getElementById("timeline-controls");
  if (!chart) return;
  const narrowest = 1000;
  let latest = 0;
  // The window asked for and not yet drawn, from which a further click goes on.
  let pending = null;

  const shown = () => {
    const { nanoseconds, whole } = chart.layout.meta;
    const [start, end] = chart.layout.xaxis.range.map((value) => value * nanoseconds);
    return { start, end, whole };
  };

  const fromServer = async (wanted) => {
    const source = new URL(controls.dataset.source, location);
    source.search = new URLSearchParams(wanted);
    return fetch(source).then((response) => response.ok && !response.redirected && response.text()).catch(() => null);
  };

  // Keeps the bars in the window, and cuts them to it so that their labels stay in sight.
  const within = (trace, from, to) => {
    if (trace.type !== "bar") return trace;
    const kept = [...trace.base.keys()].filter((index) => trace.base[index] <= to && trace.base[index] + trace.x[index] >= from);
    const cut = JSON.parse(JSON.stringify(trace, (key, value) => (Array.isArray(value) ? kept.map((index) => value[index]) : value)));
    const base = cut.base.map((first) => Math.max(first, from));
    return { ...cut, base, x: base.map((first, index) => Math.min(cut.base[index] + cut.x[index], to) - first) };
  };

  const overview = JSON.parse(chart.dataset.figure);
  let zooms = null;
  const fromFile = ({ start, end }) => {
    zooms ??= Object.entries({ 1: overview.data, ...JSON.parse(controls.dataset.zooms) });
    const { nanoseconds, whole } = overview.layout.meta;
    const distance = ([zoom]) => Math.abs(Math.log((zoom * (end - start)) / whole));
    const [, data] = zooms.reduce((best, one) => (distance(one) < distance(best) ? one : best));
    const range = [start / nanoseconds, end / nanoseconds];
    const layout = { ...overview.layout, xaxis: { ...overview.layout.xaxis, range } };
    return JSON.stringify({ data: data.map((trace) => within(trace, ...range)), layout });
  };

  const keepInUrl = (wanted, isWhole) => {
    const page = new URL(location);
    for (const [name, value] of Object.entries(wanted)) {
      if (isWhole) page.searchParams.delete(name);
      else page.searchParams.set(name, value);
    }
    history.replaceState(null, "", page);
  };

  const show = async (start, end) => {
    const { whole } = shown();
    const width = Math.min(Math.max(end - start, narrowest), whole);
    start = Math.round(Math.min(Math.max(start, 0), whole - width));
    const wanted = (pending = { start, end: Math.round(start + width) });
    const mine = ++latest;
    const figure = await (controls.dataset.source ? fromServer : fromFile)(wanted);
    if (mine !== latest) return;
    pending = null;
    document.getElementById("timeline-offline").hidden = Boolean(figure);
    if (!figure) return;
    if (controls.dataset.source) keepInUrl(wanted, width >= whole);
    chart.dataset.figure = figure;
    chart.dispatchEvent(new Event("figurechange"));
  };

  chart.addEventListener("drawn", () => {
    controls.hidden = false;
    chart.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change) show(shown().start, shown().end);
      else if (change["xaxis.autorange"] || change["xaxis.range"]) show(0, Infinity);
    });
  });

  controls.addEventListener("click", ({ target }) => {
    if (!target.dataset.scale) return;
    const { start, end } = pending ?? shown();
    const middle = (start + end) / 2 + Number(target.dataset.move ?? 0) * (end - start);
    const half = ((end - start) / 2) * Number(target.dataset.scale);
    show(middle - half, middle + half);
  });
})();
