// Shortcuts and safeguards for forms. Every form also works without this.
(() => {
  const showFirstError = () => {
    const field = document.querySelector("input[aria-invalid], textarea[aria-invalid], select[aria-invalid], [aria-invalid] input");
    field?.closest("details")?.setAttribute("open", "");
    field?.focus({ preventScroll: true });
    // The whole field, since the message is below the box.
    (field?.closest(".field") ?? field)?.scrollIntoView({ block: "nearest" });
    return field;
  };
  if (!showFirstError()) document.querySelector("textarea[data-line]")?.focus({ preventScroll: true });

  const jobForm = document.getElementById("job-form");
  jobForm?.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      jobForm.requestSubmit();
    }
  });

  // Multipart only with a file, since any other form can be carried over a login that has ended.
  jobForm?.addEventListener("submit", () => {
    jobForm.enctype = jobForm.elements.script_upload?.files.length ? "multipart/form-data" : "application/x-www-form-urlencoded";
  });

  document.addEventListener("submit", (event) => {
    const question = event.target.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });

  // The server ignores a repeated key. Someone who goes back and submits again wants a new post, so it gets a new key.
  addEventListener("pageshow", (event) => {
    if (!event.persisted) return;
    const fresh = [...crypto.getRandomValues(new Uint32Array(8))].join("-");
    for (const key of document.querySelectorAll("[name=_form_key]")) key.value = fresh;
  });

  const mainOf = async (response) => {
    const html = await response?.text().catch(() => "");
    return new DOMParser().parseFromString(html ?? "", "text/html").getElementById("main");
  };
  const problemIn = (main) => (main?.querySelector(".error") ?? main?.querySelector("p"))?.textContent ?? "The server is not answering. Try again.";
  const showProblem = (form, ...content) => {
    form.querySelector(".problem")?.remove();
    const problem = Object.assign(document.createElement("p"), { className: "callout bad problem", role: "alert" });
    problem.append(...content);
    form.prepend(problem);
    problem.scrollIntoView({ block: "nearest" });
  };

  // Logs in without leaving the page, which holds a form that was sent after the login had ended.
  document.addEventListener("submit", async (event) => {
    const login = event.target;
    if (!login.dataset.thenSends) return;
    event.preventDefault();
    const body = new URLSearchParams(new FormData(login));
    const response = await fetch(login.action, { method: "POST", body, redirect: "manual" }).catch(() => null);
    if (response?.type === "opaqueredirect") return document.querySelector(`#${login.dataset.thenSends} button`).click();
    showProblem(login, problemIn(await mainOf(response)));
  });

  // A browser empties a file field with each new page, and an import may well ask a question first.
  document.addEventListener("submit", async (event) => {
    const upload = event.target;
    if (!upload.matches("[data-keeps-file]")) return;
    event.preventDefault();
    // A button with a name, such as Preview, stores nothing.
    const { submitter } = event;
    const body = new FormData(upload, submitter);
    const buttons = [...upload.querySelectorAll("button:enabled")];
    const label = submitter?.textContent;
    for (const button of buttons) button.disabled = true;
    if (submitter && !submitter.name) submitter.textContent = "Importing…";
    const response = await fetch(upload.action, { method: "POST", body, headers: { accept: "text/html" } }).catch(() => null);
    for (const button of buttons) button.disabled = false;
    if (submitter) submitter.textContent = label;
    if (response?.status === 401) {
      const link = Object.assign(document.createElement("a"), { href: "/login", target: "_blank", textContent: "Log in in a new tab" });
      return showProblem(upload, "Your login had ended, so the form was not sent. ", link, ", and then send it again.");
    }
    const fresh = await mainOf(response);
    if (!fresh || !(response.ok || fresh.querySelector("[data-keeps-file]"))) return showProblem(upload, problemIn(fresh));
    const { files } = upload.elements.file;
    const main = document.querySelector("main");
    main.replaceChildren(...fresh.childNodes);
    if (response.status === 422 || submitter?.name) document.getElementById("file").files = files;
    document.dispatchEvent(new Event("contentchange"));
    if (!showFirstError()) main.focus();
  });
})();
