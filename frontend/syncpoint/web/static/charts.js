// Draws each [data-figure] with Plotly, in the colours of the current theme.
(() => {
  const touch = matchMedia("(pointer: coarse)").matches;
  const config = {
    displayModeBar: touch ? false : "hover",
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    modeBarButtons: [["zoom2d", "resetScale2d", "toImage"]],
  };

  // Plotly needs real colours, and a variable's own text still holds both themes'.
  const colour = (variable) => {
    const probe = document.body.appendChild(document.createElement("span"));
    probe.style.color = variable;
    const resolved = getComputedStyle(probe).color;
    probe.remove();
    return resolved;
  };

  const template = () => {
    const line = colour("var(--line)");
    const axis = { gridcolor: line, linecolor: line, zeroline: false, automargin: true, ticklabelstandoff: 5, exponentformat: "none", title: { standoff: 10, font: { size: 12 } } };
    return {
      layout: {
        font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("var(--muted)") },
        paper_bgcolor: colour("var(--card)"),
        plot_bgcolor: colour("var(--card)"),
        margin: { t: 24, r: 12, b: 8, l: 8 },
        xaxis: axis,
        yaxis: axis,
        showlegend: false,
        legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
        hovermode: "closest",
        hoverlabel: { bgcolor: colour("var(--card)"), bordercolor: colour("var(--outline)"), font: { color: colour("var(--text)") } },
        // On a touch screen, a drag should scroll the page.
        dragmode: touch ? false : "zoom",
      },
    };
  };

  const draw = (chart) => {
    const known = {};
    const resolve = (value) => (Array.isArray(value) ? value.map(resolve) : (known[value] ??= colour(value)));
    const figure = JSON.parse(chart.dataset.figure, (key, value) => (key.endsWith("color") ? resolve(value) : value));
    return Plotly.react(chart, figure.data, { ...figure.layout, template: template() }, config);
  };

  const start = (chart) => {
    draw(chart).then(() => {
      const cursor = (shape) => (chart.querySelector(".nsewdrag").style.cursor = shape);
      chart.on("plotly_click", ({ points: [point], event }) => point.customdata && !event.shiftKey && location.assign(point.customdata));
      chart.on("plotly_hover", ({ points: [point] }) => cursor(point.customdata ? "pointer" : ""));
      chart.on("plotly_unhover", () => cursor(""));
      chart.dispatchEvent(new Event("drawn"));
    });
    chart.addEventListener("figurechange", () => draw(chart));
  };

  // A saved file has charts in hidden tabs, which have no size until they are shown.
  const startNew = () => document.querySelectorAll("[data-figure]:not(.js-plotly-plot, [hidden] *)").forEach(start);
  startNew();
  document.addEventListener("contentchange", startNew);
  document.addEventListener("themechange", () => document.querySelectorAll("[data-figure].js-plotly-plot").forEach(draw));
})();
