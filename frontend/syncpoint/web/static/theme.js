// Follows the system's theme until the reader picks one.
(() => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  let storage = null;
  try {
    storage = localStorage;
  } catch {
    // A saved file may be shown in a sandbox, which has none.
  }
  const saved = storage?.getItem("theme");
  if (saved) root.dataset.theme = saved;

  const other = () => ((root.dataset.theme ?? (system.matches ? "dark" : "light")) === "dark" ? "light" : "dark");

  document.addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    const label = () => (button.textContent = other() === "dark" ? "Dark theme" : "Light theme");
    const changed = () => {
      label();
      document.dispatchEvent(new Event("themechange"));
    };
    button.addEventListener("click", () => {
      root.dataset.theme = other();
      storage?.setItem("theme", root.dataset.theme);
      changed();
    });
    system.addEventListener("change", changed);
    label();
    button.hidden = false;
  });
})();
