// Marks the section that is being read in the bar of a job's sections. Its links work without this.
(() => {
  const bar = document.querySelector(".sections");
  if (!bar) return;
  const links = [...bar.querySelectorAll("a")];
  const topOf = (link) => {
    const section = document.getElementById(link.hash.slice(1));
    return section.getBoundingClientRect().top - parseFloat(getComputedStyle(section).scrollMarginTop);
  };

  const mark = () => {
    // A saved file has gone on to another result.
    if (!bar.isConnected) return;
    const edge = parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop) + 8;
    let current = links.findLast((link) => topOf(link) <= edge) ?? links[0];
    // The last sections may be too short to reach the top of the window.
    if (scrollY > 0 && scrollY + innerHeight >= document.documentElement.scrollHeight - 1) {
      current = links.find((link) => link.hash === location.hash && topOf(link) >= 0) ?? links.at(-1);
    }
    if (current.ariaCurrent) return;
    for (const link of links) link.ariaCurrent = link === current ? "location" : null;
    bar.scrollLeft = current.offsetLeft - (bar.clientWidth - current.offsetWidth) / 2;
  };

  for (const event of ["scroll", "hashchange"]) addEventListener(event, mark, { passive: true });
  mark();
})();
