package devstack

import (
	"errors"
	"os"
	"path/filepath"
)

// makeTaskFolders makes the three folders that tasks need. Under root a task
// may run as another user, who must then be able to pass through the stack's
// folder to reach them. Each server's own folder, with its tokens and data,
// stays closed to others, and so does the file of the TLS key.
func (s *Stack) makeTaskFolders() error {
	for folder, mode := range map[string]os.FileMode{
		s.programDir(): 0o755,
		s.allocRoot():  0o711,
		s.tempDir():    0o777 | os.ModeSticky,
	} {
		// Chmod, unlike Mkdir, does not heed the umask.
		if err := errors.Join(os.Mkdir(folder, 0o700), os.Chmod(folder, mode)); err != nil {
			return err
		}
	}
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chmod(s.Dir, 0o711)
}

// programDir leads the PATH of every task.
func (s *Stack) programDir() string { return filepath.Join(s.Dir, "bin") }

// tempDir is the TMPDIR of Nomad, and so of its raw_exec tasks.
func (s *Stack) tempDir() string { return filepath.Join(s.Dir, "tmp") }

func (s *Stack) allocRoot() string { return filepath.Join(s.Dir, "alloc") }

// allocDir is where a client keeps the folders of its allocations.
func (s *Stack) allocDir(agent *Agent) string { return filepath.Join(s.allocRoot(), agent.Name) }
