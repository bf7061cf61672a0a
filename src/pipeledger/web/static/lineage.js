// Pans, zooms and expands the lineage graph. Without this it scrolls, and each expansion loads a page.
"use strict";

addEventListener("DOMContentLoaded", () => {
  const frame = document.getElementById("graph");
  if (!frame) return;
  const [MIN_SCALE, READABLE_SCALE, MAX_SCALE] = [0.02, 0.7, 2.5];
  const [KEY_STEP, ZOOM_STEP, DRAG_FROM, EDGE_ROOM] = [80, 1.25, 5, 40];
  const byId = (id) => document.getElementById(id);
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  // A point of the drawing is at `point * scale + (x, y)` in the frame.
  let view = { x: 0, y: 0, scale: 1 };
  let saving;

  const save = () => history.replaceState({ view }, "");
  function show(x, y, scale = view.scale) {
    view = { x, y, scale };
    byId("view").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    // Browsers limit how often the history may be written.
    clearTimeout(saving);
    saving = setTimeout(save, 150);
  }

  const pan = (dx, dy) => show(view.x + dx, view.y + dy);
  const size = () => ({ width: +byId("drawing").dataset.width, height: +byId("drawing").dataset.height });
  const fittingScale = () => Math.min(frame.clientWidth / size().width, frame.clientHeight / size().height, 1);

  function zoom(factor, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
    const scale = clamp(view.scale * factor, Math.min(MIN_SCALE, fittingScale()), MAX_SCALE);
    show(x - ((x - view.x) * scale) / view.scale, y - ((y - view.y) * scale) / view.scale, scale);
  }

  function middleOf(box) {
    const { e, f } = box.transform.baseVal[0].matrix;
    const { width, height } = box.querySelector("rect");
    return { x: e + width.baseVal.value / 2, y: f + height.baseVal.value / 2 };
  }

  // Brings a point as near to the middle as it can come without showing empty space beyond the drawing.
  function look(point, scale) {
    const offset = (at, length, room) =>
      length * scale <= room ? (room - length * scale) / 2 : clamp(room / 2 - at * scale, room - length * scale, 0);
    show(offset(point.x, size().width, frame.clientWidth), offset(point.y, size().height, frame.clientHeight), scale);
  }

  const fit = () => look({ x: 0, y: 0 }, fittingScale());
  function centre(box = frame.querySelector(".start")) {
    look(middleOf(box), fittingScale() >= READABLE_SCALE ? fittingScale() : 0.85);
  }

  const actions = { in: () => zoom(ZOOM_STEP), out: () => zoom(1 / ZOOM_STEP), fit, centre: () => centre() };
  const keys = {
    ArrowLeft: () => pan(KEY_STEP, 0),
    ArrowRight: () => pan(-KEY_STEP, 0),
    ArrowUp: () => pan(0, KEY_STEP),
    ArrowDown: () => pan(0, -KEY_STEP),
    "+": actions.in,
    "=": actions.in,
    "-": actions.out,
    0: fit,
    Home: actions.centre,
  };
  const tools = document.querySelector(".graph-tools");
  tools.addEventListener("click", (event) => actions[event.target.dataset.view]?.());
  frame.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });

  function inFrame(event) {
    const { left, top } = frame.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  // The wheel alone still scrolls the page. A touchpad's pinch arrives as the wheel with Ctrl.
  function turnWheel(event) {
    const { x, y } = inFrame(event);
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-clamp(event.deltaY, -25, 25) / 100), x, y);
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(-event.deltaX, -event.deltaY);
    else return;
    event.preventDefault();
  }
  frame.addEventListener("wheel", turnWheel, { passive: false });

  const pointers = new Map();
  const isDragging = () => frame.classList.contains("dragging");
  frame.addEventListener("dragstart", (event) => event.preventDefault());
  frame.addEventListener("pointerdown", (event) => event.button || pointers.set(event.pointerId, inFrame(event)));
  addEventListener("pointermove", (event) => {
    const [from, to] = [pointers.get(event.pointerId), inFrame(event)];
    const distance = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
    if (!from || (!isDragging() && distance(from, to) < DRAG_FROM)) return;
    frame.classList.add("dragging");
    frame.setPointerCapture(event.pointerId);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    pan((to.x - from.x) / pointers.size, (to.y - from.y) / pointers.size);
    if (other) zoom(distance(to, other) / (distance(from, other) || 1), (to.x + other.x) / 2, (to.y + other.y) / 2);
    pointers.set(event.pointerId, to);
  });
  for (const type of ["pointerup", "pointercancel"]) {
    addEventListener(type, (event) => {
      // The click that ends a drag comes next, and must follow no link.
      if (pointers.delete(event.pointerId) && !pointers.size) setTimeout(() => frame.classList.remove("dragging"));
    });
  }

  // Tabbing to a box brings it into view.
  frame.addEventListener("focusin", () => {
    const box = frame.querySelector(".box:has(:focus-visible)");
    if (!box) return;
    const [inner, outer] = [box.getBoundingClientRect(), frame.getBoundingClientRect()];
    const overhang = (low, high) =>
      inner[low] < outer[low] ? outer[low] - inner[low] + EDGE_ROOM
      : inner[high] > outer[high] ? outer[high] - inner[high] - EDGE_ROOM
      : 0;
    pan(overhang("left", "right"), overhang("top", "bottom"));
  });

  frame.addEventListener("pointerover", (event) => {
    const id = event.target.closest(".box")?.id;
    for (const edge of frame.querySelectorAll(".edge")) {
      edge.classList.toggle("lit", edge.dataset.from === id || edge.dataset.to === id);
    }
  });

  let drawnQuery = location.search;
  let newestRequest = 0;

  // Replaces the parts that an expansion changes. On any failure the browser loads the address, and shows why.
  async function load(address) {
    const request = ++newestRequest;
    frame.setAttribute("aria-busy", "true");
    const text = await fetch(address).then((answer) => answer.text(), () => "");
    if (request !== newestRequest) return false;
    frame.removeAttribute("aria-busy");
    const page = new DOMParser().parseFromString(text, "text/html");
    if (!page.getElementById("drawing")) {
      location.assign(address);
      return false;
    }
    for (const part of document.querySelectorAll("[data-swap]")) part.replaceWith(page.getElementById(part.id) ?? "");
    drawnQuery = new URL(address, location.href).search;
    return true;
  }

  async function expand(link) {
    const [address, { anchor }] = [link.getAttribute("href"), link.dataset];
    const before = middleOf(byId(anchor));
    if (!(await load(address))) return;
    save();
    history.pushState(null, "", address);
    if (!byId(anchor)) return centre();
    // The layout has changed, so the view moves to keep this box where it was.
    const after = middleOf(byId(anchor));
    pan((before.x - after.x) * view.scale, (before.y - after.y) * view.scale);
    (byId(link.id) ?? byId(anchor).querySelector("a")).focus({ preventScroll: true });
  }

  frame.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-anchor]");
    if (isDragging()) return event.preventDefault();
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    expand(link);
  });

  const boxAt = (fragment) => (fragment.startsWith("#box-") && byId(fragment.slice(1))) || undefined;
  addEventListener("click", (event) => {
    const box = boxAt(event.target.closest("a[href^='#box-']")?.getAttribute("href") ?? "");
    if (!box) return;
    event.preventDefault();
    centre(box);
    frame.scrollIntoView({ block: "nearest" });
    box.querySelector("a").focus({ preventScroll: true });
  });

  function restore(state) {
    if (state?.view) show(state.view.x, state.view.y, state.view.scale);
    else centre(boxAt(location.hash));
  }
  addEventListener("popstate", async ({ state }) => {
    clearTimeout(saving);
    if (location.search !== drawnQuery && (await load(location.href))) restore(state);
  });

  frame.classList.add("live");
  tools.hidden = byId("graph-keys").hidden = false;
  restore(history.state);
});
