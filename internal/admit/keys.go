package admit

// windowsKey is a hash from a window's ID to its JSON.
func (a *Admitter) windowsKey() string { return a.prefix + "pool-windows" }

// windowOpenedKey is a hash from a pool to how many members it had given out
// when the window opened. It expires with the window.
func (a *Admitter) windowOpenedKey(id string) string { return a.prefix + "pool-window:" + id }
