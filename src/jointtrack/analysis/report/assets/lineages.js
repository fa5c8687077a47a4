// Lineage trees: that of the selected track, and a gallery of all that hold a division.

const TREES_AT_ONCE = 6;

/** The tracks of each lineage, mothers first. */
const families = new Map();
tracks.lineage_id.forEach((lineage, track) => {
  if (!families.has(lineage)) families.set(lineage, []);
  families.get(lineage).push(track);
});

/** The height of each track's line, from 0 to 1: each gets room in proportion to its leaves. */
function layOut(family) {
  const leaves = new Map(), free = new Map(), heights = new Map();
  for (const track of [...family].reverse()) {
    leaves.set(track, leaves.get(track) ?? 1);
    leaves.set(tracks.mother[track], (leaves.get(tracks.mother[track]) ?? 0) + leaves.get(track));
  }
  for (const track of family) {
    const start = free.get(tracks.mother[track]) ?? 0;
    free.set(track, start).set(tracks.mother[track], start + leaves.get(track));
    heights.set(track, (start + leaves.get(track) / 2) / leaves.get(-1));
  }
  return heights;
}

function tree(family, bottom) {
  const heights = layOut(family), trackY = (track) => (bottom - 4) * heights.get(track);
  const branch = (track) => {
    const mother = tracks.mother[track], end = `H${frameX(tracks.last_frame[track])}`;
    if (mother < 0) return `M${frameX(tracks.first_frame[track])},${trackY(track)}${end}`;
    return `M${frameX(tracks.last_frame[mother])},${trackY(mother)}V${trackY(track)}${end}`;
  };
  const plot = timePlot(bottom, `Lineage of ${family.length} tracks`, (frame, y) => {
    const within = (track) => Math.max(tracks.first_frame[track], Math.min(tracks.last_frame[track], frame));
    const away = (track) => Math.hypot(frameX(within(track)) - frameX(frame), trackY(track) - y);
    const nearest = family.reduce((best, track) => (away(track) < away(best) ? track : best));
    visit(nearest, within(nearest));
  });
  const width = family.length > 80 ? 0.6 : 1.3;
  plot.append(svg("path", { class: "mean", style: `stroke-width: ${width}`, d: family.map(branch).join("") }));
  if (heights.has(state.track)) plot.append(svg("path", { class: "own", d: branch(state.track) }));
  return plot;
}

function startLineages() {
  const largest = [...families].filter(([, family]) => family.length > 1).sort((a, b) => b[1].length - a[1].length);
  let count = TREES_AT_ONCE;
  const drawGallery = () => {
    byId("more").hidden = count >= largest.length;
    byId("trees").replaceChildren(...largest.slice(0, count).map(([lineage, family]) => html("div", { class: "card" },
      html("h3", {}, `Lineage ${lineage} `, html("small", {}, `${family.length} tracks`)),
      tree(family, largest[0][1].length > 30 ? 200 : 100))));
  };
  byId("more").onclick = () => {
    count += 4 * TREES_AT_ONCE;
    drawGallery();
    moveCursors();
  };
  onSelection((track) => {
    const family = families.get(tracks.lineage_id[track]) ?? [];
    byId("family").replaceChildren(family.length > 1 ? tree(family, Math.min(40 + 6 * family.length, 180)) : "");
    drawGallery();
  });
}
