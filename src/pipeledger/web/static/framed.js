// For a page in a frame of Airflow's UI, whose sandbox allows no top navigation, pop-up or download.
"use strict";

if (window.frameElement) {
  const host = parent.document;

  // The frame shares Airflow's origin, so a link can be followed from Airflow's own document.
  const follow = (event) => {
    const link = event.target.closest("a[target=_top], a[download]");
    if (!link || event.button > 1) return;
    event.preventDefault();
    const copy = Object.assign(host.createElement("a"), { href: link.href, rel: "noreferrer" });
    if (link.hasAttribute("download")) copy.download = "";
    else if (event.button || event.ctrlKey || event.metaKey || link.origin !== location.origin) copy.target = "_blank";
    copy.click();
  };
  addEventListener("click", follow);
  addEventListener("auxclick", follow);

  const theme = ["dark", "light"].find((name) => host.documentElement.classList.contains(name));
  if (theme) document.documentElement.dataset.theme ??= theme;
}
