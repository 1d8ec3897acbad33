// Shows the list of pipelines, or the one that the address names after its `#`.

import { get } from "./api.js";
import { show } from "./dom.js";
import { editorPage } from "./editor.js";
import { homePage } from "./home.js";
import { showError } from "./overlays.js";
import { Session } from "./session.js";

const catalog = get("catalog");
let session = null;

async function route() {
  const file = decodeURIComponent(location.hash.slice(1));
  if (file === session?.file) return;
  if (session && !(await session.mayClose())) {
    location.hash = encodeURIComponent(session.file);
    return;
  }
  session?.close();
  session = null;
  try {
    session = file ? await Session.open(file, await catalog) : null;
  } catch (error) {
    location.hash = "";
    throw error;
  }
  show(document.getElementById("page"), session ? editorPage(session) : await homePage());
  session?.start();
}

addEventListener("hashchange", route);
addEventListener("beforeunload", (event) => session?.isChanged && event.preventDefault());
addEventListener("unhandledrejection", (event) => {
  showError(event.reason);
  if (event.reason.status < 500) event.preventDefault(); // a refusal is for the user, not for the console
});
// A file that is dropped beside its target must not replace the page.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
route();
