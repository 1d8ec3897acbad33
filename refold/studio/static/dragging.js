// Dragging inside the page: a palette entry, a step or a flow's end, onto whatever takes it.

const CLICK_PIXELS = 4;

let dragged = null;

export function draggable(element, payload) {
  element.draggable = true;
  element.addEventListener("dragstart", (event) => {
    event.stopPropagation();
    event.dataTransfer.setData("application/x-refold", ""); // some browsers start no drag without data
    dragged = payload;
    document.body.dataset.dragging = payload.flow ? "flow" : "step";
  });
  element.addEventListener("dragend", finish);
  return element;
}

/** `actionFor` gives what dropping a payload does, or nothing if the element does not take it. */
export function dropTarget(element, actionFor) {
  element.addEventListener("dragover", (event) => {
    if (!dragged || !actionFor(dragged)) return;
    event.preventDefault();
    event.stopPropagation();
    element.classList.add("drop-here");
  });
  element.addEventListener("dragleave", () => element.classList.remove("drop-here"));
  element.addEventListener("drop", (event) => {
    const action = dragged && actionFor(dragged);
    element.classList.remove("drop-here");
    if (!action) return;
    event.preventDefault();
    finish();
    action();
  });
  return element;
}

/** Dragging the background scrolls it; `onClick` is for a press on it that does not move. */
export function pannable(viewport, onClick) {
  let distance = 0;
  viewport.addEventListener("pointerdown", (event) => {
    const isOnScrollbar =
      event.target === viewport &&
      (event.offsetX > viewport.clientWidth || event.offsetY > viewport.clientHeight);
    if (event.target.matches(".viewport, .sheet") && !isOnScrollbar)
      viewport.setPointerCapture(event.pointerId);
    distance = 0;
  });
  viewport.addEventListener("pointermove", ({ pointerId, movementX, movementY }) => {
    if (!viewport.hasPointerCapture(pointerId)) return;
    viewport.scrollBy(-movementX, -movementY);
    distance += Math.hypot(movementX, movementY);
  });
  viewport.addEventListener("pointerup", ({ pointerId }) => {
    if (viewport.hasPointerCapture(pointerId) && distance < CLICK_PIXELS) onClick();
  });
  return viewport;
}

function finish() {
  dragged = null;
  delete document.body.dataset.dragging;
}
