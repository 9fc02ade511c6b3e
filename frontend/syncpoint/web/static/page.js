// Local times, the form's shortcuts, and live updates. Every page also works without this.
(() => {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  const showLocalTimes = (scope) => {
    for (const time of scope.querySelectorAll("time")) time.textContent = format.format(new Date(time.dateTime));
  };
  showLocalTimes(document);

  for (const row of document.querySelectorAll(".tall .current")) {
    const box = row.closest(".tall");
    box.scrollTop = row.offsetTop - box.clientHeight / 2;
  }

  const form = document.getElementById("job-form");
  const editor = form?.querySelector("textarea[data-line]");
  if (editor) {
    const lines = editor.value.split("\n");
    const end = lines.slice(0, editor.dataset.line).join("\n").length;
    editor.focus({ preventScroll: true });
    editor.setSelectionRange(end - (lines[editor.dataset.line - 1] ?? "").trimStart().length, end);
    editor.scrollTop = (editor.scrollHeight * editor.dataset.line) / lines.length - editor.clientHeight / 2;
  }
  form?.querySelector("input[aria-invalid], textarea[aria-invalid], [aria-invalid] input")?.focus();
  form?.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      form.requestSubmit();
    }
  });

  const update = (shown, fresh) => {
    showLocalTimes(fresh);
    if (shown.innerHTML === fresh.innerHTML) return;
    const followsEnd = shown.scrollHeight - shown.scrollTop - shown.clientHeight < 8;
    const focusedLink = shown.contains(document.activeElement) && document.activeElement.getAttribute("href");
    shown.replaceChildren(...fresh.childNodes);
    if (followsEnd) shown.scrollTop = shown.scrollHeight;
    if (focusedLink) shown.querySelector(`a[href="${CSS.escape(focusedLink)}"]`)?.focus({ preventScroll: true });
  };

  // While a page has [data-poll], its [data-live] parts are kept the same as the server's.
  const pause = Number(document.querySelector("[data-poll]")?.dataset.poll);
  const poll = async () => {
    const response = await fetch(location.href).catch(() => null);
    const html = response && response.status < 500 && (await response.text().catch(() => null));
    document.getElementById("offline")?.toggleAttribute("hidden", Boolean(html));
    if (html) {
      const page = new DOMParser().parseFromString(html, "text/html");
      if (!page.querySelector("[data-poll]")) return location.reload();
      for (const shown of document.querySelectorAll("[data-live]")) update(shown, page.getElementById(shown.id));
    }
    schedule();
  };
  const schedule = () => setTimeout(() => (document.hidden ? schedule() : poll()), pause);
  if (pause) schedule();
})();
