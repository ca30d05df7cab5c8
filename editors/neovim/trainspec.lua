-- Starts trainspec's language server for *.hcl files. One server takes every suite.
local client

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, {
  pattern = "*.hcl", -- "*/specs/*.hcl" keeps it away from Packer's and Nomad's files
  callback = function(event)
    local start = vim.lsp.start or vim.lsp.start_client -- the latter before Neovim 0.8
    client = client or start({ name = "trainspec", cmd = { "trainspec", "lsp" } })
    vim.lsp.buf_attach_client(event.buf, client)
  end,
})
