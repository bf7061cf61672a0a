// An incident's page works without this. It fetches the repair plan, and saves some typing in the form.
"use strict";

addEventListener("DOMContentLoaded", () => {
  const NAME = "pipeledger-name";

  async function loadPlan(place) {
    const status = place.querySelector("[aria-live]");
    const link = status.firstElementChild;
    status.textContent = "Working out the plan…";
    try {
      const answer = await fetch(place.dataset.load);
      const loaded = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById(place.id);
      place.replaceChildren(...loaded.children);
    } catch {
      status.replaceChildren("The plan could not be loaded. ", link);
    }
  }
  document.querySelectorAll("#repair[data-load]").forEach(loadPlan);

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
