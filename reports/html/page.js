"use strict";

/** @type {HTMLInputElement | null} */
const words = document.querySelector("#words");
/** @type {HTMLInputElement | null} */
const trouble = document.querySelector("#trouble");
/** @type {HTMLElement[]} */
const items = Array.from(document.querySelectorAll("[data-words]"));

function filter() {
  const wanted = words.value.toLowerCase().split(" ");
  for (const item of items) {
    const own = item.dataset.words.toLowerCase();
    item.hidden = !wanted.every((word) => own.includes(word)) || (trouble.checked && item.dataset.trouble !== "true");
  }
  document.querySelector("#shown").textContent = items.filter((item) => !item.hidden).length + " of " + items.length;
}

/** @param {string} hash */
function reveal(hash) {
  const item = items.find((candidate) => "#" + encodeURIComponent(candidate.id) === hash);
  if (!item) return;
  if (item.hidden) {
    words.value = "";
    trouble.checked = false;
    filter();
  }
  item.open = true;
  item.querySelector("summary, a").focus();
  item.scrollIntoView();
}

if (words) {
  words.addEventListener("input", filter);
  trouble.addEventListener("change", filter);
  addEventListener("hashchange", () => reveal(location.hash));
  addEventListener("click", (event) => reveal(event.target.hash));
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== words) {
      event.preventDefault();
      words.focus();
    }
  });
  addEventListener("beforeprint", () => items.filter((item) => item.dataset.trouble === "true").forEach((item) => (item.open = true)));
  filter();
  reveal(location.hash);
}
