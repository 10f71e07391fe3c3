package journal

import (
	"fmt"
	"os"
	"syscall"
)

// identify returns what tells a file from others. Windows shells append by seeking,
// so nothing shows that a file was opened by >>.
func identify(file *os.File) (id string, appends bool) {
	var info syscall.ByHandleFileInformation
	_ = syscall.GetFileInformationByHandle(syscall.Handle(file.Fd()), &info) // there may be no file
	return fmt.Sprint(info.VolumeSerialNumber, info.FileIndexHigh, info.FileIndexLow), false
}
