import { h } from "./dom.js";
export function deploy() {}
export function liveView() { return h(".live"); }
