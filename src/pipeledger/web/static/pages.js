// The pages work without this. It adds the theme switch, a key for search, and a wall display's refresh.
"use strict";

function remembered(theme) {
  try {
    if (theme) localStorage.setItem("pipeledger-theme", theme);
    return localStorage.getItem("pipeledger-theme");
  } catch {
    return theme; // storage may be turned off
  }
}

const root = document.documentElement;
if (remembered()) root.dataset.theme = remembered();

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme")?.addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = remembered((root.dataset.theme || system) === "dark" ? "light" : "dark");
  });

  const isTyping = () => document.activeElement.matches("input, select");
  addEventListener("keydown", (event) => {
    if (event.key === "/" && !isTyping()) {
      event.preventDefault();
      document.getElementById("find")?.focus();
    }
  });

  const start = document.querySelector(".graph .start");
  if (start) {
    const graph = start.closest(".graph");
    graph.scrollLeft = start.getBBox().x + start.getBBox().width / 2 - graph.clientWidth / 2;
    graph.scrollTop = start.getBBox().y - graph.clientHeight / 2;
  }

  const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
  // Asking first keeps a wall display from ending on the browser's error page while the server restarts.
  const refresh = () => fetch(location.href).then((answer) => answer.ok && location.reload(), () => {});
  if (seconds) setInterval(() => document.hidden || isTyping() || refresh(), seconds * 1000);
});
