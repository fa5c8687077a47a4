// Draws part of a frame: the image on one canvas, and outlines, trails and rings on another above it.

/** A picture of pictures.py with its `bitmap`, and with a `mask` that has a label for each pixel. */
async function decode(picture) {
  const [bitmap, lengths, labels] = await Promise.all([
    picture.image && createImageBitmap(new Blob([fromBase64(picture.image)], { type: "image/jpeg" })),
    picture.lengths && unpack(picture.lengths),
    picture.labels && unpack(picture.labels),
  ]);
  const mask = labels && new Uint32Array(picture.width * picture.height);
  for (let run = 0, at = 0; mask && run < labels.length; at += lengths[run++])
    if (labels[run]) mask.fill(labels[run], at, at + lengths[run]);
  return { top: 0, left: 0, ...picture, bitmap, mask };
}

const css = ([red, green, blue]) => `rgb(${red} ${green} ${blue})`;

class Stage {
  constructor(element) {
    this.element = element;
    [this.below, this.above] = [0, 1].map(() => element.appendChild(html("canvas", {})).getContext("2d"));
  }

  /** Show this box of the movie, as large as fits. */
  fit({ top, left, width, height }) {
    this.view = { y: top + height / 2, x: left + width / 2, width, height };
  }

  get size() {
    return [this.element.clientWidth || 1, this.element.clientHeight || 1];
  }

  /** In CSS pixels for a pixel of the movie. */
  get scale() {
    const [width, height] = this.size;
    return Math.min(width / this.view.width, height / this.view.height);
  }

  /** The place in the movie under a point of the element. */
  locate(x, y) {
    const { view, size, scale } = this;
    return [view.x + (x - size[0] / 2) / scale, view.y + (y - size[1] / 2) / scale];
  }

  /** Start anew with the picture's image. Afterwards both canvases take the movie's coordinates. */
  begin(picture) {
    const density = Math.min(devicePixelRatio, 2), [left, top] = this.locate(0, 0);
    const [width, height] = this.size.map((n) => Math.ceil(n * density));
    this.drawnScale = this.scale;
    const scale = this.drawnScale * density;
    for (const context of [this.below, this.above]) {
      if (context.canvas.width !== width || context.canvas.height !== height) Object.assign(context.canvas, { width, height });
      context.resetTransform();
      context.clearRect(0, 0, width, height);
      context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    }
    const { bitmap, step } = picture;
    if (bitmap) this.below.drawImage(bitmap, picture.left, picture.top, picture.width * step, picture.height * step);
  }

  /** Edges are found among the screen's pixels, so they stay thin at any zoom and cost the same for any crowd.
   * `styleOf(label)` gives a colour and how opaque the inside is, from 0 to 255. */
  outline({ mask, width, height, step, top, left }, styleOf) {
    const { width: columns, height: rows } = this.above.canvas, { a: scale, e, f } = this.above.getTransform();
    const sources = (count, shift, start, length) => Int32Array.from({ length: count + 2 }, (_, at) => {
      const source = Math.floor(((at - 0.5 - shift) / scale - start) / step);
      return source >= 0 && source < length ? source : -1;
    });
    const xs = sources(columns, e, left, width), ys = sources(rows, f, top, height);
    const load = (line, y) => {
      for (let x = 0; x < xs.length; x++) line[x] = y < 0 || xs[x] < 0 ? 0 : mask[y * width + xs[x]];
      return line;
    };
    const image = new ImageData(columns, rows), pixels = new Uint32Array(image.data.buffer);
    const shared = data.diameter * scale < 24; // small neighbours share one line
    let [over, line, under] = [0, 0, 1].map((y) => load(new Uint32Array(xs.length), ys[y]));
    let known = 0, edge = 0, inside = 0;
    for (let y = 0; y < rows; y++) {
      [over, line, under] = [line, under, load(over, ys[y + 2])];
      for (let x = 1; x <= columns; x++) {
        const label = line[x];
        if (label === 0) continue;
        if (label !== known) {
          const { colour, fill } = styleOf((known = label));
          const rgb = colour[0] | (colour[1] << 8) | (colour[2] << 16);
          edge = rgb | (255 << 24);
          inside = fill ? rgb | (fill << 24) : 0;
        }
        const isEdge = line[x + 1] !== label || under[x] !== label
          || (shared ? line[x - 1] === 0 || over[x] === 0 : line[x - 1] !== label || over[x] !== label);
        pixels[y * columns + x - 1] = isEdge ? edge : inside;
      }
    }
    this.above.putImageData(image, 0, 0);
  }

  /** Lines through places in the tables, whose first pixel has its centre at 0. `trace(path)` adds them. */
  stroke(colour, width, trace) {
    const context = this.above;
    context.save();
    context.translate(0.5, 0.5);
    Object.assign(context, { strokeStyle: css(colour), lineWidth: width / this.drawnScale, lineJoin: "bevel" });
    context.beginPath();
    trace(context);
    context.stroke();
    context.restore();
  }
}

function ring(path, x, y, radius) {
  path.moveTo(x + radius, y);
  path.arc(x, y, radius, 0, 2 * Math.PI);
}
