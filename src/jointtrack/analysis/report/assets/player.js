// The movie with its outlines and trails, and the controls around it.

const HUES = [[86, 180, 233], [60, 210, 160], [240, 228, 66], [235, 130, 200], [160, 150, 255], [255, 125, 125],
  [170, 230, 100], [100, 230, 235], [245, 200, 150], [200, 215, 240], [205, 120, 255]];
const RAMP = [[110, 90, 220], [70, 130, 230], [50, 170, 210], [60, 195, 160], [130, 215, 90], [200, 225, 60], [253, 231, 37]];
const DOUBT = [[255, 70, 70], [255, 120, 60], [255, 175, 60], [240, 220, 110], [120, 170, 220]];
const UNKNOWN = [150, 150, 150], ORANGE = [255, 150, 30];
const FRAME_MS = 100;

const screen = new Stage(byId("screen"));
let shown = null; // the decoded picture on the screen, with its `place`

function ramp(colours, valueOf, low, high, format = number) {
  const shade = (value) => Math.floor((colours.length * (value - low)) / (high - low || 1));
  const colourOf = (object) => colours[Math.max(0, Math.min(colours.length - 1, shade(valueOf(object))))] ?? UNKNOWN;
  return { colourOf, colours, ends: [format(low), format(high)] };
}

function rampOver(values) {
  const stride = Math.ceil(values.length / 5000);
  const sorted = values.filter((value, at) => at % stride === 0 && Number.isFinite(value)).sort();
  const [low, high] = [0.02, 0.98].map((share) => sorted[Math.floor(share * sorted.length)]);
  return ramp(RAMP, (object) => values[object], low, high);
}

const hues = (ids) => ({ colourOf: (object) => HUES[ids[objects.track[object]] % HUES.length] });
const titled = ({ title, unit }) => (unit ? `${title} (${unit})` : title);
const measures = data.charts.filter(({ column }) => column in objects);
const deepest = tracks.generation.reduce((one, other) => Math.max(one, other), 0);
const colourings = new Map([
  ...(deepest ? [["Lineage", hues(tracks.lineage_id)]] : []),
  ["Track", hues(tracks.track_id)],
  ...(deepest ? [["Generation", ramp(RAMP, (object) => tracks.generation[objects.track[object]], 0, deepest)]] : []),
  ["Certainty", ramp(DOUBT, (object) => objects.certainty[object], 0.5, 1, percent)],
  ...measures.map((measure) => [titled(measure), rampOver(objects[measure.column])]),
]);

function traceTrail(path, object, length) {
  path.moveTo(objects.x[object], objects.y[object]);
  for (let at = previous[object]; at >= 0 && length-- > 0; at = previous[at]) path.lineTo(objects.x[at], objects.y[at]);
}

function paint() {
  const { colourOf } = colourings.get(byId("colouring").value), present = objectsAt(shown.place);
  const chosen = objectOf(state.track, shown.place), radius = data.diameter / 2;
  screen.begin(shown);
  const outlined = byId("outlines").checked, trail = byId("trail").valueAsNumber;
  if (outlined && shown.mask) {
    const fill = shown.bitmap ? 0 : 70;
    const styleOf = (object) => (object === chosen ? { colour: ORANGE, fill: 90 } : { colour: colourOf(object), fill });
    const styles = new Map(present.map((object) => [objects.label[object], styleOf(object)]));
    screen.outline(shown, (label) => styles.get(label) ?? { colour: UNKNOWN, fill });
  }
  for (const object of present)
    screen.stroke(colourOf(object), present.length < 300 ? 1.6 : 1, (path) => {
      traceTrail(path, object, trail);
      if (outlined && !shown.mask) ring(path, objects.x[object], objects.y[object], radius);
    });
  if (chosen >= 0)
    screen.stroke(ORANGE, 2, (path) => {
      traceTrail(path, chosen, Infinity);
      ring(path, objects.x[chosen], objects.y[chosen], Math.max(2 * radius, 10 / screen.scale));
    });
  const scale = screen.scale / (data.micrometres ?? 1), length = roundLength(50 / scale);
  byId("scale").textContent = `${number(length)} ${data.micrometres ? "µm" : "px"}`;
  byId("scale").style.width = `${length * scale}px`;
  screen.element.dataset.frame = data.frames[shown.place];
}

/** Frames that are asked for while one is being decoded are skipped, but for the last. */
let drawing = null;
function draw() {
  drawing ??= (async () => {
    await null; // changes that are made together are drawn once
    do {
      const place = state.place;
      if (shown?.place !== place) {
        const next = { ...(await decode(data.pictures[place])), place };
        shown?.bitmap?.close();
        shown = next;
      }
      paint();
    } while (shown.place !== state.place);
  })().finally(() => (drawing = null));
  return drawing;
}

function objectUnder({ offsetX, offsetY }) {
  if (!shown) return -1;
  const [x, y] = screen.locate(offsetX, offsetY), present = objectsAt(shown.place);
  const [column, row] = [x, y].map((at) => Math.floor(at / shown.step));
  const label = column >= 0 && column < shown.width && shown.mask?.[row * shown.width + column];
  if (label) return present.find((object) => objects.label[object] === label) ?? -1;
  let [nearest, least] = [-1, Math.max(data.diameter / 2, 10 / screen.scale)];
  for (const object of present) {
    const away = Math.hypot(objects.x[object] + 0.5 - x, objects.y[object] + 0.5 - y);
    if (away < least) [nearest, least] = [object, away];
  }
  return nearest;
}

function zoom(factor, x = screen.size[0] / 2, y = screen.size[1] / 2) {
  const before = screen.locate(x, y);
  screen.view.width /= factor;
  screen.view.height /= factor;
  const after = screen.locate(x, y);
  screen.view.x += before[0] - after[0];
  screen.view.y += before[1] - after[1];
  draw();
}

/** Bring a track into view at a frame, from elsewhere on the page. */
function visit(track, frame, where) {
  const place = placeOf(frame), object = objectOf(track, place), { field } = data;
  const { x, y } = where ?? { x: objects.x[object], y: objects.y[object] };
  const side = 16 * data.diameter;
  if (Number.isFinite(x) && side < Math.max(field.width, field.height))
    screen.fit({ left: x - side / 2, top: y - side / 2, width: side, height: side });
  update({ track, place });
  byId("player").scrollIntoView({ block: "nearest" });
}

function describe() {
  const { track, place } = state, frame = data.frames[place], object = objectOf(track, place);
  byId("slider").value = place;
  byId("clock").textContent = `frame ${frame}` + (data.interval ? ` · ${number(frame * timeStep)} ${timeUnit}` : "");
  byId("chosen").textContent = track < 0 ? `Click a ${data.noun} to see its track` : `Track ${tracks.track_id[track]}`;
  const ending = tracks.divides[track] ? ", then divides" : "";
  const rows = track < 0 ? [] : [
    ["Frames", `${tracks.first_frame[track]} to ${tracks.last_frame[track]}${ending}`],
    ...(tracks.mother[track] < 0 ? [] : [["Mother", `track ${tracks.track_id[tracks.mother[track]]}`]]),
    ...(deepest ? [["Generation", `${tracks.generation[track]}`]] : []),
    ...measures.map((measure) => [titled(measure), number(objects[measure.column][object])]),
    ["Certainty", percent(objects.certainty[object])],
  ];
  byId("details").replaceChildren(...rows.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

async function play() {
  const button = byId("play"), turn = (button.turn = Symbol());
  button.textContent = button.textContent === "Play" ? "Pause" : "Play";
  while (button.turn === turn && button.textContent === "Pause") {
    update({ place: (state.place + 1) % data.frames.length });
    await Promise.all([draw(), new Promise((resolve) => setTimeout(resolve, FRAME_MS))]);
  }
}

function followPointer(element, tip) {
  let dragged = 0;
  element.onpointerdown = () => (dragged = 0);
  element.onpointerleave = () => (tip.hidden = true);
  element.onclick = (event) => dragged < 5 && update({ track: objects.track[objectUnder(event)] ?? -1 });
  element.onpointermove = (event) => {
    const object = event.buttons ? -1 : objectUnder(event);
    tip.hidden = object < 0;
    tip.textContent = `track ${tracks.track_id[objects.track[object]]}`;
    Object.assign(tip.style, { left: `${event.offsetX + 12}px`, top: `${event.offsetY - 24}px` });
    if (!event.buttons) return;
    dragged += Math.hypot(event.movementX, event.movementY);
    screen.view.x -= event.movementX / screen.scale;
    screen.view.y -= event.movementY / screen.scale;
    draw();
  };
  element.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.15 : 1 / 1.15, event.offsetX, event.offsetY);
  };
}

function startPlayer() {
  const fit = () => {
    screen.fit(data.field);
    draw();
  };
  byId("colouring").append(...[...colourings.keys()].map((name) => html("option", { value: name }, name)));
  byId("colouring").onchange = ({ target }) => {
    const { colours, ends = [] } = colourings.get(target.value);
    byId("legend").style.backgroundImage = colours ? `linear-gradient(to right, ${colours.map(css)})` : "none";
    byId("legend").replaceChildren(...ends.map((end) => html("span", {}, end)));
    draw();
  };
  byId("brightness")?.addEventListener("input", ({ target }) => {
    screen.below.canvas.style.filter = `brightness(${2 ** target.value})`;
  });
  byId("outlines").oninput = byId("trail").oninput = window.onresize = draw;
  byId("slider").oninput = ({ target }) => update({ place: target.valueAsNumber });
  byId("play").onclick = play;
  byId("zoom-in").onclick = () => zoom(1.5);
  byId("zoom-out").onclick = () => zoom(1 / 1.5);
  byId("fit").onclick = fit;
  followPointer(screen.element, byId("tip"));
  state.listeners.push(draw, describe);
  fit();
}
