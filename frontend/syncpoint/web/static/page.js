// Local times, line breaks in long names, and live updates. Every page also works without this.
(() => {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  const showLocalTimes = (scope) => {
    for (const time of scope.querySelectorAll("time")) time.textContent = format.format(new Date(time.dateTime));
  };
  showLocalTimes(document);

  // A browser takes a pytest id or a kernel's name for one word, and would break it at any letter.
  const LONG_NAME = /\S{20,}/g;
  // Its joints are at punctuation or, after 12 letters with none, before a capitalised word.
  const JOINT = /(?<=::|[/_,])(?![/_])|(?<=[A-Za-z)]\.)(?=[A-Za-z_]{3})|(?<=\w)(?=[[<(])|(?<=[A-Za-z\d]{12})(?=[A-Z][a-z]{2})/g;
  const allowBreaks = (scope) => {
    const walker = document.createTreeWalker(scope, NodeFilter.SHOW_TEXT);
    const texts = [];
    while (walker.nextNode()) texts.push(walker.currentNode);
    for (const text of texts) {
      const joints = [...text.data.matchAll(LONG_NAME)].flatMap((name) => [...name[0].matchAll(JOINT)].map((joint) => name.index + joint.index));
      if (!joints.length || text.parentElement.closest("pre, textarea, select, script, svg, button")) continue;
      for (const joint of joints.reverse()) text.splitText(joint).before(document.createElement("wbr"));
    }
  };
  allowBreaks(document.getElementById("main"));

  for (const row of document.querySelectorAll(".tall .current")) {
    const box = row.closest(".tall");
    box.scrollTop = row.offsetTop - box.clientHeight / 2;
  }

  const update = (shown, fresh) => {
    showLocalTimes(fresh);
    allowBreaks(fresh);
    // Each answer has new keys in its forms, which is no reason to redraw them.
    const shownKey = shown.querySelector("[name=_form_key]");
    if (shownKey) for (const key of fresh.querySelectorAll("[name=_form_key]")) key.value = shownKey.value;
    if (shown.innerHTML === fresh.innerHTML) return;
    const followsEnd = shown.scrollHeight - shown.scrollTop - shown.clientHeight < 8;
    const focusedLink = shown.contains(document.activeElement) && document.activeElement.getAttribute("href");
    shown.replaceChildren(...fresh.childNodes);
    if (followsEnd) shown.scrollTop = shown.scrollHeight;
    if (focusedLink) shown.querySelector(`a[href="${CSS.escape(focusedLink)}"]`)?.focus({ preventScroll: true });
  };

  let currentAt = new Date();
  const showStale = (reason) => {
    const banner = document.getElementById("stale");
    const since = currentAt.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
    const text = reason ? `${reason} This page shows the state as of ${since}.` : "";
    // A screen reader would read it out again at each try.
    if (banner.textContent !== text) banner.textContent = text;
    banner.hidden = !reason;
  };

  // A frozen server or a dropped network gives no error, only silence.
  const LONGEST_WAIT_MS = 10_000;
  const isTyping = () => [...document.querySelectorAll("textarea, input[type=search], [role=search] input")].some((field) => field.value !== field.defaultValue);

  // Brings the [data-live] parts up to date, or returns why it could not.
  const refresh = async () => {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(LONGEST_WAIT_MS) }).catch(() => null);
    const html = await response?.text().catch(() => null);
    const page = new DOMParser().parseFromString(html ?? "", "text/html");
    // An answer that is not one of our pages is a proxy's.
    if (!page.getElementById("stale")) return "The server is not answering. Still trying.";
    if (response.status >= 500 || response.status === 429) return page.querySelector("main p").textContent;
    const parts = [...document.querySelectorAll("[data-live]")];
    if (page.querySelector("[data-poll]") && page.querySelectorAll("[data-live]").length === parts.length) {
      for (const shown of parts) update(shown, page.getElementById(shown.id));
      currentAt = new Date();
    } else if (isTyping()) {
      return response.redirected ? "Your login has ended." : "There is news: reload when you have finished typing.";
    } else {
      isReloading = true;
      location.reload();
    }
  };

  // Only a page with [data-poll] refreshes itself.
  const pause = Number(document.querySelector("[data-poll]")?.dataset.poll);
  let isReloading = false;
  const poll = async () => {
    if (!document.hidden) showStale(await refresh());
    if (!isReloading) setTimeout(poll, pause);
  };
  if (pause) setTimeout(poll, pause);
})();
