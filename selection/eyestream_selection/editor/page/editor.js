import { behindLids, moveHandle, onLid, onPupil, placeOf } from "./shapes.js";

const $ = (id) => document.getElementById(id);
const stage = $("stage"), picture = $("picture"), marks = $("marks");
const LIDS = ["upper", "lower"], HIDEABLE = ["pupil", ...LIDS];
const MOVES = { pupil: ["pupil", "centre"], upper: ["upper"], lower: ["lower"], corners: ["corners", ...LIDS] };

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("eyestream label is no longer running");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const { keypoints, frames } = await (await ask("frames")).json();
const has = (part) => keypoints.some((keypoint) => keypoint.part === part);
const indicesOf = (parts) => [...keypoints.keys()].filter((i) => parts.includes(keypoints[i].part));
// Each opened frame keeps its edits: { shapes, points, hidden, history, unsaved, size }. `hidden` is true or false for
// a point that a person has decided on, and null where the shapes decide.
const opened = new Map();
let number, frame, view, drag, queue = Promise.resolve();

function say(text, isError = false) {
  $("status").textContent = text;
  $("status").className = isError ? "error" : "";
}

// Loading and saving take turns, so that a quick second key never acts on the wrong frame.
function inTurn(action) {
  queue = queue.then(action).catch((error) => say(`Failed: ${error.message}`, true));
}

async function load(index) {
  const image = Object.assign(new Image(), { src: `frames/${index}/picture` });
  const [{ accepted, points, ...shapes }] = await Promise.all([ask(`frames/${index}`).then((r) => r.json()), image.decode()]);
  const size = [image.naturalWidth, image.naturalHeight];
  const isKnown = (i) => points[i][0] !== null;
  const placed = keypoints.map((keypoint, i) => {
    if (keypoint.part === "other") return isKnown(i) ? points[i] : [size[0] / 2 + 8 * i, size[1] / 8];
    return accepted && isKnown(i) ? points[i] : placeOf(shapes, keypoint);
  });
  const hidden = keypoints.map(({ part }, i) => (accepted || part === "other" ? !isKnown(i) : null));
  return { shapes, points: placed, hidden, size, history: [], unsaved: false };
}

async function show(index) {
  if (index < 0 || index >= frames.length) return;
  if (!opened.has(index)) opened.set(index, await load(index));
  [number, frame] = [index, opened.get(index)];
  picture.setAttribute("href", `frames/${index}/picture`);
  ["width", "height"].forEach((side, axis) => picture.setAttribute(side, frame.size[axis]));
  lookAtEye();
}

function isHidden(i) {
  const place = frame.points[i];
  if (place.some((value, axis) => value < -0.5 || value > frame.size[axis] - 0.5)) return true;
  const lids = LIDS.filter((lid) => has(lid) && !isPartHidden(lid));
  return frame.hidden[i] ?? (keypoints[i].part === "pupil" && behindLids(frame.shapes, place, lids));
}

const isPartHidden = (part) => indicesOf([part]).every((i) => frame.hidden[i]);

function add(kind, classes, attributes, title) {
  const mark = marks.appendChild(document.createElementNS(stage.namespaceURI, kind));
  for (const [name, value] of Object.entries({ class: classes, ...attributes })) mark.setAttribute(name, value);
  if (title) mark.appendChild(document.createElementNS(stage.namespaceURI, "title")).textContent = title;
}

function draw() {
  stage.setAttribute("viewBox", view.join(" "));
  const pixel = 1 / stage.getScreenCTM().a, { shapes } = frame, steps = [...Array(65).keys()].map((step) => step / 32 - 1);
  const circle = (classes, [cx, cy], radius, data, title) => add("circle", classes, { cx, cy, r: radius * pixel, ...data }, title);
  marks.replaceChildren();
  for (const part of HIDEABLE.filter(has)) {
    const at = (t) => (part === "pupil" ? onPupil(shapes, [Math.cos(Math.PI * t), Math.sin(Math.PI * t)]) : onLid(shapes, part, t));
    add("polyline", `${part} ${isPartHidden(part) ? "hidden" : ""}`, { points: steps.map(at).join(" ") });
    $(`hide-${part}`).checked = isPartHidden(part);
  }
  keypoints.forEach(({ name, part }, i) => {
    const [kind, radius] = part === "other" ? ["handle", 6] : ["point", 2];
    circle(`${kind} ${part} ${isHidden(i) ? "hidden" : ""}`, frame.points[i], radius, { "data-point": i }, name);
  });
  for (const part of Object.keys(MOVES).filter((part) => MOVES[part].some(has))) {
    shapes[part].forEach((place, i) => circle(`handle ${part}`, place, 7, { "data-part": part, "data-index": i }));
  }
  $("count").textContent = `${frames.filter((entry) => entry.accepted).length} of ${frames.length} accepted`;
  [...$("frames").children].forEach((item, i) => {
    item.className = `${frames[i].accepted ? "accepted" : ""} ${i === number ? "current" : ""}`;
  });
  say(`${frames[number].name}: ${frame.unsaved ? "changed, not saved" : frames[number].accepted ? "accepted" : "a draft"}`);
}

function lookAtFrame() {
  view = [-0.5, -0.5, ...frame.size];
  draw();
}

function lookAtEye() {
  const [xs, ys] = [0, 1].map((axis) => frame.points.map((place) => place[axis]));
  const side = Math.max(Math.max(...xs) - Math.min(...xs), Math.max(...ys) - Math.min(...ys)) * (LIDS.some(has) ? 1.7 : 4);
  if (side > Math.min(...frame.size)) return lookAtFrame();
  view = [...[xs, ys].map((values) => (Math.min(...values) + Math.max(...values) - side) / 2), side, side];
  draw();
}

function remember() {
  const { shapes, points, hidden } = frame;
  frame.history.push(structuredClone({ shapes, points, hidden }));
  frame.unsaved = true;
}

function undo() {
  if (frame.history.length) Object.assign(frame, frame.history.pop(), { unsaved: true });
  draw();
}

function togglePart(part) {
  if (!has(part)) return;
  remember();
  const hide = !isPartHidden(part);
  for (const i of indicesOf(MOVES[part])) frame.hidden[i] = hide || null;
  for (const i of part === "pupil" ? [] : indicesOf(["corners"])) frame.hidden[i] = LIDS.every(isPartHidden) || null;
  draw();
}

async function accept() {
  const label = frame.points.map((place, i) => (isHidden(i) ? [null, null] : place));
  await ask(`frames/${number}/label`, { method: "PUT", body: JSON.stringify(label) });
  [frames[number].accepted, frame.unsaved] = [true, false];
  const waiting = [...frames.keys()].filter((i) => !frames[i].accepted);
  await show(waiting.find((i) => i > number) ?? waiting[0] ?? number);
  if (!waiting.length) say("Every frame is accepted. Next: eyestream train");
}

function placeAt(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(stage.getScreenCTM().inverse());
  return [x, y];
}

stage.onpointerdown = (event) => {
  if (event.button !== 0) return;
  const { part, index, point } = event.target.dataset, isFree = keypoints[point]?.part === "other";
  drag = { part, index: Number(index), point: isFree ? point : undefined, last: placeAt(event), moved: false };
  stage.setPointerCapture(event.pointerId);
};
stage.onpointerup = stage.onpointercancel = () => (drag = null);
stage.onpointermove = (event) => {
  if (!drag) return;
  const place = placeAt(event), moved = (from) => from.map((value, axis) => value + place[axis] - drag.last[axis]);
  if (!drag.part && !drag.point) {
    for (const axis of [0, 1]) view[axis] += drag.last[axis] - place[axis];
    return draw();
  }
  if (!drag.moved) remember();
  if (drag.part) {
    moveHandle(frame.shapes, drag.part, drag.index, moved(frame.shapes[drag.part][drag.index]));
    for (const i of indicesOf(MOVES[drag.part])) frame.points[i] = placeOf(frame.shapes, keypoints[i]);
  } else {
    [frame.points[drag.point], frame.hidden[drag.point]] = [moved(frame.points[drag.point]), false];
  }
  Object.assign(drag, { last: place, moved: true });
  draw();
};
stage.oncontextmenu = (event) => {
  event.preventDefault();
  const place = placeAt(event), distances = frame.points.map(([x, y]) => Math.hypot(x - place[0], y - place[1]));
  const i = distances.indexOf(Math.min(...distances));
  if (distances[i] * stage.getScreenCTM().a > 12) return;
  remember();
  frame.hidden[i] = !isHidden(i);
  draw();
};
stage.onwheel = (event) => {
  event.preventDefault();
  const [x, y] = placeAt(event), wanted = view[2] * (event.deltaY > 0 ? 1.15 : 1 / 1.15);
  const zoom = Math.min(Math.max(wanted, 8), 4 * Math.max(...frame.size)) / view[2];
  view = [x + (view[0] - x) * zoom, y + (view[1] - y) * zoom, view[2] * zoom, view[3] * zoom];
  draw();
};

const KEYS = {
  enter: () => inTurn(accept),
  arrowright: () => inTurn(() => show(number + 1)),
  arrowleft: () => inTurn(() => show(number - 1)),
  z: undo,
  f: lookAtFrame,
  " ": () => (marks.style.visibility = "hidden"),
  ...Object.fromEntries(HIDEABLE.map((part, i) => [i + 1, () => togglePart(part)])),
};
onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (!KEYS[key] || drag || ((event.ctrlKey || event.metaKey || event.altKey) && key !== "z")) return;
  event.preventDefault();
  if (!(event.repeat && key === "enter")) KEYS[key](); // a held key must not accept frames unseen
};
onkeyup = () => (marks.style.visibility = "");
onresize = draw;
onbeforeunload = (event) => void ([...opened.values()].some((entry) => entry.unsaved) && event.preventDefault());
[$("accept").onclick, $("undo").onclick, $("fit").onclick] = [KEYS.enter, undo, lookAtFrame];
$("contrast").oninput = $("brightness").oninput = () => {
  picture.style.filter = `brightness(${$("brightness").value}) contrast(${$("contrast").value})`;
};
for (const part of HIDEABLE) {
  $(`hide-${part}`).onchange = () => togglePart(part);
  $(`hide-${part}`).parentElement.hidden = !has(part);
}
frames.forEach(({ name }, i) => {
  const onclick = () => inTurn(() => show(i));
  $("frames").append(Object.assign(document.createElement("li"), { textContent: name, title: name, onclick }));
});
inTurn(() => show(Math.max(frames.findIndex((entry) => !entry.accepted), 0)));
