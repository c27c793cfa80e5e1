// A photo that zooms on a click or tap, and pans by scrolling.

import { element, photoUrl } from "./dom.js";

export class Frame {
  constructor(photo) {
    this.id = photo.id;
    this.zoom = 1;
    this.image = element("img", { src: photoUrl(photo.id, "large"), alt: photo.name });
    this.element = element("div", { class: "frame", onclick: (event) => this.step(event) }, this.image);
    this.loaded = this.image.decode().catch(() => this.image.setAttribute("alt", `${photo.name} cannot be read.`));
  }

  /** Goes to twice the size, four times, and back. The point under the pointer, or the centre, stays in place. */
  step(pointer) {
    const frame = this.element, box = frame.getBoundingClientRect();
    const [x, y] = pointer ? [pointer.clientX - box.left, pointer.clientY - box.top] : [box.width / 2, box.height / 2];
    const ratio = this.zoom < 4 ? 2 : 1 / 4;
    const left = (frame.scrollLeft + x) * ratio - x, top = (frame.scrollTop + y) * ratio - y;
    this.zoom *= ratio;
    frame.style.setProperty("--zoom", this.zoom);
    frame.scrollTo(left, top);
    if (this.zoom > 1) this.image.src = photoUrl(this.id, "full");
  }

  pan(x, y) {
    this.element.scrollBy((x * this.element.clientWidth) / 4, (y * this.element.clientHeight) / 4);
  }
}
