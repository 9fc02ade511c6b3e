// Does in a saved file what the server does for a job's page: shows another result, or another tab.
(() => {
  const main = document.getElementById("main");
  const viewOf = (position) => document.getElementById(`result-${position}`);

  // A frame's srcdoc would otherwise take "#lines" for a link to the page that contains it.
  if (location.href.startsWith("about:srcdoc")) document.head.append(Object.assign(document.createElement("base"), { href: "about:srcdoc" }));

  // The first result is in the page itself, so that it shows without scripts too.
  const first = Object.assign(document.createElement("template"), { id: `result-${main.dataset.result}`, innerHTML: main.innerHTML });
  document.body.append(first);

  const start = () => {
    for (const link of main.querySelectorAll("a[href^='#result-']")) {
      if (!document.querySelector(link.hash)) link.replaceWith(...link.childNodes);
    }
    main.append(document.importNode(document.getElementById("result-scripts").content, true));
    document.dispatchEvent(new Event("contentchange"));
  };

  const show = (position) => {
    for (const chart of main.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
    main.replaceChildren(document.importNode(viewOf(position).content, true));
    main.dataset.result = position;
    start();
  };

  // Each entry of the history remembers its result, so that Back and Reload return to it.
  const follow = () => {
    const named = location.hash.match(/^#result-(\d+)$/)?.[1];
    const position = named ?? history.state?.result ?? (location.hash ? main.dataset.result : first.id.slice("result-".length));
    if (!viewOf(position)) return;
    if (position !== main.dataset.result) show(position);
    history.replaceState({ result: position }, "");
    if (named) main.querySelector("#comparison, #answer")?.scrollIntoView();
  };
  start();
  follow();
  addEventListener("hashchange", follow);

  // A part of a card with [data-tabs] is shown under the tabs that it lists.
  main.addEventListener("click", (event) => {
    const chosen = event.target.closest("[data-tab]");
    if (!chosen) return;
    event.preventDefault();
    for (const tab of chosen.parentElement.children) tab.ariaCurrent = tab === chosen ? "true" : null;
    for (const part of chosen.closest(".card").querySelectorAll("[data-tabs]")) {
      part.hidden = !part.dataset.tabs.split(" ").includes(chosen.dataset.tab);
    }
    document.dispatchEvent(new Event("contentchange"));
  });
})();
