// Counts and measurements over time, and the time axis that they share with the lineage trees.

const PLOT = { width: 340, left: 44, right: 330, top: 8, axis: 32 };
const frameX = (frame) => PLOT.left + ((PLOT.right - PLOT.left) * (frame - firstFrame)) / (lastFrame - firstFrame || 1);

function ticks(low, high, least = 0) {
  const step = Math.max(roundLength((high - low) / 5 || 1), least), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step + 0);
}

const tickText = (value) => value.toLocaleString("en", { maximumSignificantDigits: 6 });

/** A plot with time along x and a cursor at the player's frame. A click gives `pick` its frame and y. */
function timePlot(bottom, label, pick) {
  const height = bottom + PLOT.axis;
  const text = (x, y, words) => svg("text", { x, y, "text-anchor": "middle" }, words);
  const times = ticks(firstFrame * timeStep, lastFrame * timeStep, data.interval ? 0 : 1);
  const plot = svg("svg", { viewBox: `0 0 ${PLOT.width} ${height}`, role: "img", "aria-label": label },
    svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.right, y1: bottom, y2: bottom }),
    ...times.map((time) => text(frameX(time / timeStep), bottom + 14, tickText(time))),
    text((PLOT.left + PLOT.right) / 2, bottom + 28, data.interval ? `Time (${timeUnit})` : "Frame"),
    svg("line", { class: "cursor", y1: 0, y2: bottom }));
  plot.onclick = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(plot.getScreenCTM().inverse());
    pick(firstFrame + ((lastFrame - firstFrame) * (x - PLOT.left)) / (PLOT.right - PLOT.left), y);
  };
  return plot;
}

function moveCursors() {
  const shift = `translate(${frameX(data.frames[state.place])})`;
  for (const cursor of document.querySelectorAll(".cursor")) cursor.setAttribute("transform", shift);
}

/** `own` has the selected track's value for each frame. */
function chart({ title, curves }, own) {
  const bottom = 140, known = [...curves.mean, ...own].filter(Number.isFinite);
  let [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const room = 0.1 * Math.max(high - low, Math.abs(high) / 5) || 1;
  [low, high] = [low >= 0 ? Math.max(low - room, 0) : low - room, high + room];
  const valueY = (value) => bottom - (bottom - PLOT.top) * Math.max(0, Math.min(1, (value - low) / (high - low)));
  const point = (value, place) => `${frameX(data.frames[place]).toFixed(1)},${valueY(value).toFixed(1)}`;
  const line = (values) => Array.from(values, (value, place) => {
    if (!Number.isFinite(value)) return "";
    return Number.isFinite(values[place - 1]) ? `L${point(value, place)}` : `M${point(value, place)}h0`;
  }).join("");
  const edge = (values) => Array.from(values, point).filter((_, place) => Number.isFinite(values[place]));
  const band = [...edge(curves.low), ...edge(curves.high).reverse()];
  const plot = timePlot(bottom, `${title} over time`, (frame) => visit(state.track, frame));
  for (const value of ticks(low, high, title === "Count" ? 1 : 0)) {
    const y = valueY(value);
    plot.prepend(svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.right, y1: y, y2: y }),
      svg("text", { x: PLOT.left - 6, y: y + 3.5, "text-anchor": "end" }, tickText(value)));
  }
  plot.append(svg("polygon", { class: "band", points: band.join(" ") }),
    svg("path", { class: "mean", d: line(curves.mean) }), svg("path", { class: "own", d: line(own) }));
  return plot;
}

/** Calls `redraw` at first, and whenever another track is selected. */
function onSelection(redraw) {
  let drawn;
  state.listeners.push(() => drawn === state.track || redraw((drawn = state.track)));
}

async function startCharts() {
  for (const each of data.charts) each.curves = await unpackColumns(each.curves);
  onSelection((track) => {
    const path = data.frames.map((_, place) => objectOf(track, place));
    byId("charts").replaceChildren(...data.charts.map((each) => html("div", { class: "card" },
      html("h3", {}, each.title, " ", html("small", {}, each.unit)),
      chart(each, path.map((object) => objects[each.column]?.[object])))));
  });
}
