startPlayer();
await startCharts();
startLineages();
state.listeners.push(moveCursors);
update({});
await Promise.all([draw(), startDecisions()]);
document.body.dataset.ready = "true";
