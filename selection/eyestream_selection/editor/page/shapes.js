// From handles to curves and keypoints. A place is [x, y] in the image's pixels.
// The pupil's handles are its centre and the ends of two axes; a lid passes through both corners and three handles.

const LID_BANDS = [[-0.9, -0.25], [-0.2, 0.2], [0.25, 0.9]]; // of u: handles that met would make a curve jump
const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];
const plus = (a, b, times = 1) => [a[0] + times * b[0], a[1] + times * b[1]];
const dot = (a, b) => a[0] * b[0] + a[1] * b[1];
const across = (a) => [-a[1], a[0]];
const length = (a) => Math.hypot(...a) || 1e-6;

export function onPupil({ pupil: [centre, first, second] }, direction) {
  return [first, second].reduce((place, end) => {
    const axis = minus(end, centre);
    return plus(place, axis, dot(axis, direction) / length(axis));
  }, centre);
}

function toEye({ corners: [left, right] }, place) {
  const axis = minus(right, left), offset = minus(place, plus(left, axis, 0.5));
  return [dot(offset, axis), dot(offset, across(axis))].map((value) => (2 * value) / length(axis) ** 2);
}

function fromEye({ corners: [left, right] }, u, v) {
  const axis = minus(right, left);
  return plus(plus(left, axis, (u + 1) / 2), across(axis), v / 2);
}

function knots(shapes, lid) {
  return shapes[lid].map((handle, i) => {
    const [u, v] = toEye(shapes, handle);
    return [Math.min(Math.max(u, LID_BANDS[i][0]), LID_BANDS[i][1]), v];
  });
}

// The quartic through the corners and the handles, in Lagrange's form.
function lidHeight(shapes, lid, u) {
  const all = [[-1, 0], ...knots(shapes, lid), [1, 0]];
  const basis = (i) => all.reduce((product, [other], j) => (i === j ? product : (product * (u - other)) / (all[i][0] - other)), 1);
  return all.reduce((sum, [, v], i) => sum + v * basis(i), 0);
}

export const onLid = (shapes, lid, u) => fromEye(shapes, u, lidHeight(shapes, lid, u));

export function behindLids(shapes, place, lids) {
  const [u, v] = toEye(shapes, place), within = Math.min(Math.max(u, -1), 1);
  return lids.some((lid) => (v - lidHeight(shapes, lid, within)) * (lid === "upper" ? -1 : 1) > 0);
}

export function placeOf(shapes, { part, direction, u }) {
  if (part === "pupil" || part === "centre") return onPupil(shapes, direction);
  return part === "corners" ? shapes.corners[u < 0 ? 0 : 1] : onLid(shapes, part, u);
}

// Move one handle, and keep the rest of its shape consistent with it.
export function moveHandle(shapes, part, index, place) {
  if (part !== "pupil") {
    shapes[part][index] = place;
    for (const lid of ["upper", "lower"]) shapes[lid] = knots(shapes, lid).map(([u, v]) => fromEye(shapes, u, v));
    return;
  }
  const centre = shapes.pupil[0], axis = minus(place, centre);
  if (index === 0) {
    shapes.pupil = shapes.pupil.map((handle) => plus(handle, axis));
  } else if (length(axis) > 0.5) {
    const other = length(minus(shapes.pupil[3 - index], centre));
    shapes.pupil[index] = place;
    shapes.pupil[3 - index] = plus(centre, across(axis), ((index === 1 ? 1 : -1) * other) / length(axis));
  }
}
