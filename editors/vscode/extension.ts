import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const settings = vscode.workspace.getConfiguration("trainspec");
  const command = settings.get("path", "trainspec");
  const pattern = settings.get("files", "**/*.hcl");
  const watcher = vscode.workspace.createFileSystemWatcher(pattern);
  context.subscriptions.push(watcher);

  // Selecting by pattern keeps the server working where another extension has claimed *.hcl.
  client = new LanguageClient(
    "trainspec",
    { command, args: ["lsp"] },
    { documentSelector: [{ scheme: "file", pattern }], synchronize: { fileEvents: watcher } },
  );
  try {
    await client.start();
  } catch {
    void vscode.window.showErrorMessage(`Cannot start "${command} lsp". Install trainspec, or set trainspec.path.`);
  }
}

export async function deactivate(): Promise<void> {
  if (client?.isRunning()) {
    await client.stop();
  }
}
