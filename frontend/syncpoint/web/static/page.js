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
  document.querySelector("input[aria-invalid], textarea[aria-invalid], [aria-invalid] input")?.focus();
  form?.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      form.requestSubmit();
    }
  });

  document.addEventListener("submit", (event) => {
    const question = event.target.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });

  // A browser empties a file field with each new page, and an import may well ask a question first.
  document.addEventListener("submit", async (event) => {
    const upload = event.target;
    if (!upload.matches("[data-keeps-file]")) return;
    event.preventDefault();
    const button = upload.querySelector("button");
    [button.disabled, button.textContent] = [true, "Importing…"];
    const response = await fetch(upload.action, { method: "POST", body: new FormData(upload) }).catch(() => null);
    const fresh = response && new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    if (!fresh) return upload.submit();
    const { files } = upload.elements.file;
    const main = document.querySelector("main");
    main.replaceChildren(...fresh.childNodes);
    if (response.status === 422) document.getElementById("file").files = files;
    (main.querySelector("input[aria-invalid], textarea[aria-invalid], [aria-invalid] input") ?? main).focus();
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
  const isTyping = () => [...document.querySelectorAll("textarea, input[type=search]")].some((field) => field.value !== field.defaultValue);
  const poll = async () => {
    const response = await fetch(location.href).catch(() => null);
    const html = response && response.status < 500 && response.status !== 429 && (await response.text().catch(() => null));
    document.getElementById("offline")?.toggleAttribute("hidden", Boolean(html));
    if (html) {
      const page = new DOMParser().parseFromString(html, "text/html");
      const parts = [...document.querySelectorAll("[data-live]")];
      const isAlike = page.querySelector("[data-poll]") && page.querySelectorAll("[data-live]").length === parts.length;
      if (!isAlike && !isTyping()) return location.reload();
      if (isAlike) for (const shown of parts) update(shown, page.getElementById(shown.id));
    }
    schedule();
  };
  const schedule = () => setTimeout(() => (document.hidden ? schedule() : poll()), pause);
  if (pause) schedule();
})();
