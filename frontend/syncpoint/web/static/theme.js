// Follows the system's theme until the reader picks one.
(() => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const saved = localStorage.getItem("theme");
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
      localStorage.setItem("theme", root.dataset.theme);
      changed();
    });
    system.addEventListener("change", changed);
    label();
    button.hidden = false;
  });
})();
