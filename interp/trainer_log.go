package interp

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/trainspec/trainspec/runtime/job"
)

// maskLog hides secrets in what a run's trainer has printed, since CI may publish the output folder.
func (in *invocation) maskLog(dir string) error {
	log, err := os.Open(filepath.Join(dir, job.LogName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer log.Close()
	masked, err := renameio.NewPendingFile(log.Name(), renameio.WithTempDir(dir), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer masked.Cleanup() //nolint:errcheck // the folder is ours, and is cleared before its next use
	reader, block, differs := bufio.NewReader(log), make([]byte, 1<<20), false
	for {
		size, blockErr := io.ReadFull(reader, block)
		if blockErr != nil && !errors.Is(blockErr, io.EOF) && !errors.Is(blockErr, io.ErrUnexpectedEOF) {
			return blockErr
		} else if size == 0 {
			break
		}
		restOfLine, _ := reader.ReadString('\n') // a failure shows with the next block
		printed := string(block[:size]) + restOfLine
		text := printed
		in.plan.Redact(&text)
		differs = differs || text != printed
		if _, err := masked.WriteString(text); err != nil {
			return err
		}
	}
	if !differs {
		return nil
	}
	return masked.CloseAtomicallyReplace()
}
