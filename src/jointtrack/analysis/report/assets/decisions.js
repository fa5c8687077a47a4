// The least certain decisions: a card for each, with crops of the frames around it.

const NEIGHBOUR = [110, 190, 240], ROLES = { own: ORANGE, other: [255, 130, 230] };
const QUESTIONS = {
  start: "Does this track start here?",
  end: "Does this track end here?",
  division: "Does this cell divide?",
  link: "Is this link right?",
  gap: "What happens in this gap?",
  cell: "Is this one cell?",
  object: "Is this real?",
};

async function drawCrop(element, crop, { view, ends }) {
  const stage = new Stage(element), picture = await decode(crop), place = data.frames.indexOf(crop.frame);
  stage.fit(view);
  stage.begin(picture);
  const style = { colour: NEIGHBOUR, fill: picture.bitmap ? 0 : 70 };
  if (picture.mask) stage.outline(picture, () => style);
  else if (place >= 0)
    stage.stroke(NEIGHBOUR, 1, (path) => {
      for (const object of objectsAt(place)) ring(path, objects.x[object], objects.y[object], data.diameter / 2);
    });
  for (const { frame, x, y, role } of ends)
    if (frame === crop.frame) stage.stroke(ROLES[role], 1.6, (path) => ring(path, x, y, 0.8 * data.diameter));
}

function decisionCard(decision) {
  const { kind, track_id, choice, p_choice, runner_up, p_runner_up, ends, crops } = decision;
  const own = ends.findLast(({ role }) => role === "own");
  const option = (words, chance) => html("p", {}, html("span", {}, words), html("b", {}, chance === null ? "" : percent(chance)));
  const stages = crops.map(({ frame }) => html("div", { class: "stage" }, html("span", {}, `frame ${frame}`)));
  const card = html("div", { class: "card decision", tabindex: 0, role: "button" },
    html("h3", {}, QUESTIONS[kind] ?? kind, " ", html("small", {}, track_id ? `track ${track_id}` : "")),
    html("div", { class: "crops" }, ...stages),
    option(`Chosen: ${choice}`, p_choice),
    runner_up ? option(`Or: ${runner_up}`, p_runner_up) : "");
  card.onclick = () => visit(tracks.track_id.indexOf(track_id), own.frame, own);
  card.onkeydown = ({ key }) => key === "Enter" && card.click();
  return { card, draw: () => Promise.all(crops.map((crop, at) => drawCrop(stages[at], crop, decision))) };
}

async function startDecisions() {
  const cards = data.decisions.map(decisionCard);
  byId("decisions").append(...cards.map(({ card }) => card));
  await Promise.all(cards.map(({ draw }) => draw())); // only now do the crops have a size
}
