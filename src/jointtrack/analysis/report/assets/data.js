// The page's data, what is selected, and helpers for making elements. Text only ever enters as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const ARRAYS = { uint16: Uint16Array, uint32: Uint32Array, int32: Int32Array, float32: Float32Array };

function fromBase64(text) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** The inverse of `pack` in packing.py. */
async function unpack({ type, data }) {
  const stream = new Response(fromBase64(data)).body.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const size = ARRAYS[type].BYTES_PER_ELEMENT, count = planes.length / size;
  const bytes = new Uint8Array(planes.length);
  for (let plane = 0; plane < size; plane++)
    for (let at = 0; at < count; at++) bytes[at * size + plane] = planes[plane * count + at];
  return new ARRAYS[type](bytes.buffer);
}

async function unpackColumns(table) {
  const columns = Object.entries(table).map(async ([name, packed]) => [name, await unpack(packed)]);
  return Object.fromEntries(await Promise.all(columns));
}

// Objects are sorted by frame, and tracks have their mothers before them. Both are named by their row.
const objects = await unpackColumns(data.objects);
const tracks = await unpackColumns(data.tracks);

/** For each object, the one before it in its track or its mother's last, or -1; and each track's last. */
const previous = new Int32Array(objects.track.length);
const lastOf = new Int32Array(tracks.mother.length).fill(-1);
objects.track.forEach((track, object) => {
  previous[object] = lastOf[track] >= 0 ? lastOf[track] : (lastOf[tracks.mother[track]] ?? -1);
  lastOf[track] = object;
});

/** A place in `data.frames`, and the selected track or -1. Parts of the page listen for changes. */
const state = { place: 0, track: -1, listeners: [] };

function update(changes) {
  Object.assign(state, changes);
  for (const listener of state.listeners) listener();
}

function objectsAt(place) {
  const start = data.starts[place];
  return Array.from({ length: data.starts[place + 1] - start }, (_, at) => start + at);
}

function objectOf(track, place) {
  const start = data.starts[place];
  const at = objects.track.subarray(start, data.starts[place + 1]).indexOf(track);
  return at < 0 ? -1 : start + at;
}

function placeOf(frame) {
  const away = data.frames.map((each) => Math.abs(each - frame));
  return away.indexOf(Math.min(...away));
}

const [firstFrame, lastFrame] = [data.frames[0], data.frames.at(-1)];
const seconds = lastFrame * data.interval;
const [timeUnit, timeStep] = !data.interval ? ["frame", 1]
  : seconds >= 3 * 3600 ? ["h", data.interval / 3600]
  : seconds >= 3 * 60 ? ["min", data.interval / 60]
  : ["s", data.interval];

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const number = (value) => (Number.isFinite(value) ? digits.format(value) : "–");
const percent = (chance) => (Number.isFinite(chance) ? `${Math.round(100 * chance)}%` : "–");

/** The least of 1, 2 and 5 times a power of ten that reaches `length`. */
function roundLength(length) {
  const power = 10 ** Math.floor(Math.log10(length));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= length);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
