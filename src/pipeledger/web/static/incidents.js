// The pages work without this. It fetches the slow parts of a page, and saves some typing in an incident's form.
"use strict";

addEventListener("DOMContentLoaded", () => {
  const NAME = "pipeledger-name";

  async function load(place) {
    const status = place.querySelector("[aria-live]");
    const link = status.firstElementChild;
    status.textContent = "Working it out…";
    try {
      const answer = await fetch(place.dataset.load);
      const parts = new DOMParser().parseFromString(await answer.text(), "text/html").querySelectorAll("[data-part]");
      if (!parts.length) throw new Error("An error page, or the sign-in");
      for (const part of parts) document.getElementById(part.id).replaceChildren(...part.children);
    } catch {
      status.replaceChildren("This could not be loaded. ", link);
    }
  }
  document.querySelectorAll("#repair[data-load], #past-charts[data-load]").forEach(load);

  const form = document.querySelector("#respond form");
  if (!form) return;
  form.elements.to?.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) form.requestSubmit(event.target.nextElementSibling);
  });
  const by = form.elements.by;
  try {
    if (by?.matches("[data-remember]")) by.value = localStorage.getItem(NAME) || by.value;
    if (by) by.addEventListener("change", () => localStorage.setItem(NAME, by.value));
  } catch {
    // storage may be turned off
  }
});
