// The pages work without this. It adds the theme switch, copying, a key for search, and a wall display's refresh.
"use strict";

function remembered(theme) {
  try {
    if (theme) localStorage.setItem("pipeledger-theme", theme);
    return localStorage.getItem("pipeledger-theme");
  } catch {
    return theme; // storage may be turned off
  }
}

async function copyCommand(button) {
  const command = button.parentElement.querySelector("pre");
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(command.textContent);
  } catch {
    // Plain HTTP has no clipboard API, and a frame may be denied it.
    getSelection().selectAllChildren(command);
    isCopied = document.execCommand("copy");
  }
  button.textContent = isCopied ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}
addEventListener("click", (event) => event.target.matches("[data-copy]") && copyCommand(event.target));

const root = document.documentElement;
if (remembered()) root.dataset.theme = remembered();

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme")?.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = remembered((root.dataset.theme || system) === "dark" ? "light" : "dark");
  });

  const isTyping = () => document.activeElement.matches("input, select, textarea");
  addEventListener("keydown", (event) => {
    if (event.key === "/" && !isTyping()) {
      event.preventDefault();
      document.getElementById("find")?.focus();
    }
  });

  const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
  // Asking first keeps a wall display from ending on the browser's error page while the server restarts.
  const refresh = () => fetch(location.href).then((answer) => answer.ok && location.reload(), () => {});
  if (seconds) setInterval(() => document.hidden || isTyping() || refresh(), seconds * 1000);
});
