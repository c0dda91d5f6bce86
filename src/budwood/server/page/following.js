// Keeps the end of a conversation in view, unless the user has scrolled up to read.

import { byId } from "./dom.js";

const NEAR_PX = 24;

let isFollowing = true;

export function goToLatest() {
  isFollowing = true;
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
  byId("latest").hidden = true;
}

export function setUpFollowing() {
  const scroller = byId("scroller");
  let lastTop = 0;
  const look = () => {
    // A reply that grows also puts the end out of sight, so only a move upwards counts.
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    const below = scrollHeight - scrollTop - clientHeight;
    if (below < 2 || (scrollTop > lastTop && below < NEAR_PX)) isFollowing = true;
    else if (scrollTop < lastTop) isFollowing = false;
    lastTop = scrollTop;
    byId("latest").hidden = isFollowing;
  };
  scroller.onscroll = look;
  // What the user unfolds should stay where it is.
  scroller.onclick = ({ target }) => {
    if (target.closest("summary")) isFollowing = false;
  };
  const sizes = new ResizeObserver(() => {
    if (isFollowing) goToLatest();
    look();
  });
  sizes.observe(scroller);
  sizes.observe(byId("turns"));
  byId("latest").onclick = () => {
    goToLatest();
    byId("message").focus();
  };
}
