// Zooming the timeline fetches the detail for the new window, and keeps that window in the URL.
(() => {
  const chart = document.getElementById("timeline-chart");
  const controls = document.getElementById("timeline-controls");
  const narrowest = 1000;
  let latest = 0;
  // The window asked for and not yet drawn, from which a further click goes on.
  let pending = null;

  const shown = () => {
    const { nanoseconds, whole } = chart.layout.meta;
    const [start, end] = chart.layout.xaxis.range.map((value) => value * nanoseconds);
    return { start, end, whole };
  };

  const show = async (start, end) => {
    const { whole } = shown();
    const width = Math.min(Math.max(end - start, narrowest), whole);
    start = Math.round(Math.min(Math.max(start, 0), whole - width));
    const wanted = (pending = { start, end: Math.round(start + width) });
    const [page, source] = [new URL(location), new URL(controls.dataset.source, location)];
    for (const [name, value] of Object.entries(wanted)) {
      source.searchParams.set(name, value);
      if (width < whole) page.searchParams.set(name, value);
      else page.searchParams.delete(name);
    }
    const mine = ++latest;
    const figure = await fetch(source).then((response) => response.ok && !response.redirected && response.text()).catch(() => null);
    if (mine !== latest) return;
    pending = null;
    document.getElementById("timeline-offline").hidden = Boolean(figure);
    if (!figure) return;
    history.replaceState(null, "", page);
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
