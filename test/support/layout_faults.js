// What cannot be read at the present width, one line for each fault.
(smallestPx) => {
  const ORDINARY_WORD = 14, FEWEST_A_LINE = 6;
  const faults = new Set(), root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.add(`${root.scrollWidth} px wide`);

  for (const box of document.querySelectorAll("body *:not(svg, svg *, input)")) {
    const hides = getComputedStyle(box).overflow !== "visible";
    if (hides && (box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1))
      faults.add(`scrolls or clips: ${box.tagName} ${box.className}`);
  }

  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  while (texts.nextNode()) {
    const node = texts.currentNode, parent = node.parentElement;
    if (!node.data.trim() || parent.closest("svg, script") || !parent.checkVisibility()) continue;
    if (parseFloat(getComputedStyle(parent).fontSize) < smallestPx)
      faults.add(`small text: ${node.data.trim()}`);
    for (const word of node.data.matchAll(/[^\s-]+/g)) {
      const length = word[0].length;
      range.setStart(node, word.index);
      range.setEnd(node, word.index + length);
      const lines = new Set([...range.getClientRects()].map((line) => Math.round(line.top))).size;
      const plain = length <= ORDINARY_WORD && /^[\w.,%]+$/.test(word[0]);
      if (lines > (plain ? 1 : 1 + Math.ceil(length / FEWEST_A_LINE)))
        faults.add(`broken word: ${word[0]}`);
    }
  }

  for (const chart of document.querySelectorAll("svg")) {
    const frame = chart.getBoundingClientRect();
    for (const text of chart.querySelectorAll("text")) {
      const box = text.getBoundingClientRect();
      if (!box.width) continue;
      const { a, b } = text.getScreenCTM();
      if (parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b) < smallestPx)
        faults.add(`small chart text: ${text.textContent}`);
      const beyond = Math.max(
        frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom);
      if (beyond > 2) faults.add(`clipped chart text: ${text.textContent}`);
    }
  }
  return [...faults];
}
