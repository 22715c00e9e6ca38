"use strict";
const KINDS = { f: "#d9480f", p: "#e0a100", c: "#7048e8", l: "#5b6575" };
const MARGIN = { left: 50, right: 14, top: 22, bottom: 22 };

// The inverse of _pack in charts.py.
async function unpack(text) {
  const packed = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = bytes.length / 4, values = new Float64Array(count);
  for (let i = 0, sum = 0; i < count; i++) {
    const zigzag = bytes[i] | bytes[count + i] << 8 | bytes[2 * count + i] << 16 | bytes[3 * count + i] << 24;
    values[i] = sum += (zigzag >>> 1) ^ -(zigzag & 1);
  }
  return values;
}

async function unpackRows({ data, low, step, rows }) {
  const values = (await unpack(data)).map((level) => (level ? low + (level - 1) * step : NaN));
  const length = values.length / rows;
  return Array.from({ length: rows }, (_, row) => values.subarray(row * length, (row + 1) * length));
}

function extent(rows, first = 0, stop = Infinity) {
  let low = Infinity, high = -Infinity;
  for (const row of rows) {
    for (let i = first; i < Math.min(stop, row.length); i++) {
      if (row[i] < low) low = row[i];
      if (row[i] > high) high = row[i];
    }
  }
  const room = (high - low) * 0.05 || 1;
  return low <= high ? [low - room, high + room] : [0, 1];
}

function ticks([low, high], most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => +((first + i) * step).toPrecision(12));
}

// Clear a canvas, draw its title and axes, and return its context with the two scales.
function axes(canvas, title, xRange, yRange, xUnit) {
  const width = canvas.clientWidth, height = canvas.clientHeight, context = canvas.getContext("2d");
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  const across = width - MARGIN.left - MARGIN.right, down = height - MARGIN.top - MARGIN.bottom;
  const x = (value) => MARGIN.left + (value - xRange[0]) / (xRange[1] - xRange[0]) * across;
  const y = (value) => MARGIN.top + (yRange[1] - value) / (yRange[1] - yRange[0]) * down;
  const label = (text, left, top, align) => {
    Object.assign(context, { font: "12px system-ui, sans-serif", fillStyle: "#3c4656", textAlign: align });
    context.fillText(text, left, top);
    context.fillStyle = "#e8ecf2";
  };
  label(title, MARGIN.left, 14, "left");
  for (const value of ticks(yRange, 5)) {
    label(value, MARGIN.left - 6, y(value) + 4, "right");
    context.fillRect(MARGIN.left, y(value), across, 1);
  }
  for (const value of ticks(xRange, Math.max(across / 90, 2))) {
    label(`${value} ${xUnit}`, Math.min(x(value), width - 24), height - 6, "center");
    context.fillRect(x(value), MARGIN.top, 1, down);
  }
  context.rect(MARGIN.left, MARGIN.top, across, down);
  context.clip();
  return { context, x, y };
}

// Join the bins from first to stop, with one vertical stroke for all that share a pixel.
function band({ context, x, y }, colour, axis, lows, highs, first, stop, longestStep = Infinity) {
  context.beginPath();
  for (let i = first, joined = false; i < stop;) {
    const start = i, left = x(axis[i]);
    let low = Infinity, high = -Infinity;
    for (; i < stop && x(axis[i]) < left + 1; i++) {
      if (lows[i] < low) low = lows[i];
      if (highs[i] > high) high = highs[i];
    }
    if (low <= high) {
      const ends = lows[start] >= lows[i - 1] && !(lows[start] > lows[start - 1]) ? [high, low] : [low, high];
      context[joined && axis[start] - axis[start - 1] < longestStep ? "lineTo" : "moveTo"](left, y(ends[0]));
      context.lineTo(left, y(ends[1]) + 0.01);
    }
    joined = low <= high;
  }
  Object.assign(context, { strokeStyle: colour, lineJoin: "round", lineCap: "round" });
  context.stroke();
}

async function drawEye(section) {
  const data = JSON.parse(section.querySelector("script").textContent);
  const toAxis = async (packed) => (await unpack(packed)).map((count) => data.start + count * data.tick);
  const axis = await toAxis(data.axis), spans = await toAxis(data.blinkSpans);
  const [pupil, aperture, shapes, amplitudes, speeds] =
    await Promise.all([data.pupil, data.aperture, data.shapes, ...data.kinematics].map(unpackRows));
  const [pupilCanvas, apertureCanvas, shapesCanvas, speedsCanvas] = section.querySelectorAll("canvas");
  const whole = [data.start, data.end > data.start ? data.end : data.start + 1];
  const step = (whole[1] - whole[0]) / axis.length, unit = data.axisUnit === "s" ? "s" : "";
  let view = whole, pending = false;

  function drawTraces() {
    pending = false;
    const first = Math.max(axis.findLastIndex((value) => value <= view[0]), 0);
    const stop = axis.findLastIndex((value) => value < view[1]) + 2, last = Math.min(stop, axis.length);
    for (const [canvas, title, rows] of [
      [pupilCanvas, `Pupil diameter, ${data.unit}: raw in grey, cleaned in blue`, pupil],
      [apertureCanvas, `Lid aperture, ${data.unit}`, aperture],
    ]) {
      const plot = axes(canvas, title, view, rows === pupil ? extent(rows, first, last) : extent(rows), unit);
      plot.context.globalAlpha = 0.25;
      [...data.kinds].forEach((kind, i) => {
        const left = plot.x(spans[2 * i]);
        plot.context.fillStyle = KINDS[kind];
        plot.context.fillRect(left, 0, Math.max(plot.x(spans[2 * i + 1]) - left, 1), canvas.clientHeight);
      });
      plot.context.globalAlpha = 1;
      band(plot, rows === pupil ? "#9aa3b2" : "#1d2430", axis, rows[0], rows[1], first, last, 6 * step);
      if (rows[2]) band(plot, "#1a5fb4", axis, rows[2], rows[2], first, last, 6 * step);
    }
    section.querySelector("output").textContent = `Showing ${view[0].toFixed(2)} to ${view[1].toFixed(2)} (${data.axisUnit}).`;
  }

  function drawBlinks() {
    const [from, to] = data.shapeSpan;
    let plot = axes(shapesCanvas, `Blink shapes from their onset, ${data.unit}`, data.shapeSpan, extent(shapes), "ms");
    plot.context.globalAlpha = Math.max(0.15, shapes.length ** -0.4);
    shapes.forEach((shape, i) => {
      const times = shape.map((_, sample) => from + (to - from) * sample / (shape.length - 1));
      band(plot, KINDS[data.shapeKinds[i]], times, shape, shape, 0, shape.length);
    });
    const title = `Peak velocity, ${data.unit}/s, by amplitude: closing in red, opening in blue`;
    plot = axes(speedsCanvas, title, [0, extent(amplitudes)[1]], [0, extent(speeds)[1]], data.unit);
    plot.context.globalAlpha = 0.6;
    ["#d9480f", "#1a5fb4"].forEach((colour, phase) => {
      plot.context.fillStyle = colour;
      amplitudes[phase].forEach((amplitude, i) => plot.context.fillRect(plot.x(amplitude) - 2, plot.y(speeds[phase][i]) - 2, 4, 4));
    });
  }

  function show(start, length) {
    start = Math.max(Math.min(start, whole[1] - length), whole[0]);
    view = [start, start + length];
    if (!pending) requestAnimationFrame(drawTraces);
    pending = true;
  }

  for (const canvas of [pupilCanvas, apertureCanvas]) {
    const share = (pixels) => pixels / (canvas.clientWidth - MARGIN.left - MARGIN.right);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const old = view[1] - view[0];
      const length = Math.min(Math.max(old * Math.exp(event.deltaY / 400), 10 * step), whole[1] - whole[0]);
      show(view[0] + (old - length) * share(event.offsetX - MARGIN.left), length);
    }, { passive: false });
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => event.buttons && show(view[0] - share(event.movementX) * (view[1] - view[0]), view[1] - view[0]);
    canvas.ondblclick = () => show(whole[0], whole[1] - whole[0]);
  }
  new ResizeObserver(() => {
    if (!section.clientWidth) return;
    drawTraces();
    drawBlinks();
  }).observe(section);
}

// A recording is unpacked only when it is first chosen, so that hundreds of them open at once.
const rows = [...document.querySelectorAll("tbody")], articles = [...document.querySelectorAll("article")];
const drawn = new Set();
function choose(index) {
  rows.forEach((row, i) => row.classList.toggle("chosen", i === index && rows.length > 1));
  articles.forEach((article, i) => { article.hidden = i !== index; });
  if (!drawn.has(index)) articles[index].querySelectorAll("section").forEach(drawEye);
  drawn.add(index);
}
rows.forEach((row, index) => { row.onclick = () => choose(index); });
choose(0);
